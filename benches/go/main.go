// The workloads on goroutines. The Rust crate `harness` describes the protocol.
package main

import (
	"bufio"
	"fmt"
	"log"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	never      = 600 * time.Second
	loopback   = "127.0.0.1:0"
	fanOut     = 10
	writeEvery = 16
	maxGrowth  = 30
)

var (
	threads, size int
	budget        time.Duration
)

var measured = map[string]func(repeats uint64) uint64{
	"yield":       yielding,
	"spawn":       spawn,
	"scope":       spawn,
	"tree":        tree,
	"sleepers":    sleepers,
	"ping-pong":   pingPong,
	"bounded":     bounded,
	"select":      selectStream,
	"select-wait": selectWait,
	"mutex":       mutex,
	"mutex-yield": mutexYield,
	"rwlock":      rwlock,
	"condvar":     condvar,
	"once-done":   onceDone,
	"once-race":   onceRace,
	"timed-read":  timedRead,
	"unix":        unix,
	"udp":         udp,
	"bulk":        bulk,
}

var others = map[string]func(){
	"sleepers-again": func() { sleepers(1); measure(sleepers) },
	"live":           live,
	"spinners":       spinners,
	"first-echo":     firstEcho,
	"echo":           func() { serve(func([]byte) {}) },
	"busy-echo":      func() { serve(compute) },
}

func main() {
	args := map[string]int{"threads": 1, "ms": 1000, "cores": 1}
	for _, arg := range os.Args[2:] {
		key, value, _ := strings.Cut(arg, "=")
		args[key] = must(strconv.Atoi(value))
	}
	threads, size = args["threads"], args["size"]
	budget = time.Duration(args["ms"]) * time.Millisecond
	runtime.GOMAXPROCS(args["cores"])
	if work, found := measured[os.Args[1]]; found {
		measure(work)
	} else if work, found := others[os.Args[1]]; found {
		work()
	} else {
		log.Fatalf("unknown workload %q", os.Args[1])
	}
}

func measure(work func(uint64) uint64) {
	for repeats, sized := uint64(1), budget == 0; ; {
		start := time.Now()
		sum := work(repeats)
		elapsed := time.Since(start)
		if sized && elapsed >= budget*6/10 {
			report(repeats, sum, elapsed, "")
			return
		}
		growth := float64(budget) / float64(elapsed)
		sized = growth <= maxGrowth
		repeats = uint64(math.Ceil(float64(repeats) * min(growth, maxGrowth)))
	}
}

func report(repeats, sum uint64, elapsed time.Duration, more string) {
	fmt.Printf("repeats=%d sum=%d ns=%d %s\n", repeats, sum, elapsed.Nanoseconds(), more)
}

// memory is the resident bytes, with page tables.
func memory() (bytes int) {
	status := must(os.Open("/proc/self/status"))
	defer status.Close()
	for lines := bufio.NewScanner(status); lines.Scan(); {
		if fields := strings.Fields(lines.Text()); fields[0] == "VmRSS:" || fields[0] == "VmPTE:" {
			bytes += must(strconv.Atoi(fields[1])) * 1024
		}
	}
	return bytes
}

// start runs work in each of the job's goroutines. What it returns waits, and adds up the results.
func start(work func() uint64) (total func() uint64) {
	var group sync.WaitGroup
	results := make([]uint64, threads)
	group.Add(threads)
	for i := range results {
		go func() {
			results[i] = work()
			group.Done()
		}()
	}
	return func() (sum uint64) {
		group.Wait()
		for _, result := range results {
			sum += result
		}
		return sum
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
