package main

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// stepsLasting is how many steps of churn take that long on a core of their own.
func stepsLasting(duration time.Duration) int {
	const sample = 50_000
	fastest := time.Duration(math.MaxInt64)
	for range 20 {
		begin := time.Now()
		churn(sample)
		fastest = min(fastest, time.Since(begin))
	}
	return int(duration * sample / fastest)
}

// firstEcho serves the probe, which is the Rust program beside this one, among goroutines that compute.
func firstEcho() {
	steps := stepsLasting(time.Duration(size) * time.Millisecond)
	listener := listen()
	go func() {
		for {
			go echo(must(listener.Accept()), 8, func([]byte) {})
		}
	}()
	round := func() time.Duration {
		begin := time.Now()
		churn(steps)
		time.Sleep(time.Millisecond)
		return time.Since(begin)
	}
	var warm, load sync.WaitGroup
	var stop atomic.Bool
	longest := make([]time.Duration, threads)
	warm.Add(threads)
	for i := range longest {
		load.Go(func() {
			longest[i] = round()
			warm.Done()
			for !stop.Load() {
				longest[i] = max(longest[i], round())
			}
		})
	}
	warm.Wait()
	program := filepath.Join(filepath.Dir(must(os.Executable())), "on-std")
	port := listener.Addr().(*net.TCPAddr).Port
	probe := exec.Command(program, "probe", "first-echo", fmt.Sprint(port), fmt.Sprint(budget.Milliseconds()))
	probe.Stderr = os.Stderr
	line := strings.TrimSpace(string(must(probe.Output())))
	stop.Store(true)
	load.Wait()
	fmt.Printf("%s longest_round=%d\n", line, slices.Max(longest).Nanoseconds())
}
