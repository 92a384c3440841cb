package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

func yielding(repeats uint64) uint64 {
	return start(func() (sum uint64) {
		for i := range repeats {
			runtime.Gosched()
			sum += i + 1
		}
		return sum
	})()
}

func spawn(repeats uint64) (sum uint64) {
	for i := range repeats {
		sum += start(func() uint64 { return i + 1 })()
	}
	return sum
}

func branch(leaves int, number uint64, parent chan<- uint64) {
	if leaves <= 1 {
		parent <- number
		return
	}
	children := make(chan uint64, fanOut)
	for range fanOut {
		go branch(leaves/fanOut, number, children)
	}
	var sum uint64
	for range fanOut {
		sum += <-children
	}
	parent <- sum
}

func tree(repeats uint64) (sum uint64) {
	root := make(chan uint64, 1)
	for i := range repeats {
		branch(threads, i+1, root)
		sum += <-root
	}
	return sum
}

func sleepers(repeats uint64) uint64 {
	nap := time.Duration(size) * time.Millisecond
	return start(func() (sum uint64) {
		for i := range repeats {
			before := time.Now()
			time.Sleep(nap)
			if time.Since(before) >= nap {
				sum += i + 1
			}
		}
		return sum
	})()
}

func live() {
	var started sync.WaitGroup
	started.Add(threads)
	gate := make(chan struct{})
	bytes, begin := memory(), time.Now()
	total := start(func() uint64 {
		started.Done()
		<-gate
		return 1
	})
	started.Wait()
	elapsed := time.Since(begin)
	bytes = max(memory()-bytes, 0)
	close(gate)
	report(1, total(), elapsed, fmt.Sprint("bytes=", bytes))
}

func spinners() {
	var started atomic.Int64
	var stop atomic.Bool
	spin := func() uint64 {
		started.Add(1)
		for !stop.Load() {
		}
		return 1
	}
	total := make(chan uint64)
	go func() { total <- start(spin)() }()
	var delays []time.Duration
	begin := time.Now()
	for len(delays) == 0 || time.Since(begin) < budget || started.Load() < int64(threads) {
		before := time.Now()
		time.Sleep(time.Millisecond)
		delays = append(delays, time.Since(before)-time.Millisecond)
	}
	stop.Store(true)
	slices.Sort(delays)
	p99 := delays[(len(delays)*99+99)/100-1]
	report(1, <-total, time.Since(begin), fmt.Sprint("p99=", p99.Nanoseconds()))
}

func pingPong(repeats uint64) (sum uint64) {
	ping, pong := make(chan uint64), make(chan uint64)
	defer close(ping)
	go func() {
		for number := range ping {
			pong <- number
		}
	}()
	for i := range repeats {
		ping <- i + 1
		sum += <-pong
	}
	return sum
}

func bounded(repeats uint64) (sum uint64) {
	numbers := make(chan uint64, size)
	total := start(func() uint64 {
		for i := range repeats {
			numbers <- i + 1
		}
		return 0
	})
	for range repeats * uint64(threads) {
		sum += <-numbers
	}
	return sum + total()
}

func either(first, second chan uint64) (number uint64) {
	select {
	case number = <-first:
	case number = <-second:
	}
	return number
}

func selectStream(repeats uint64) (sum uint64) {
	first, second := make(chan uint64, size), make(chan uint64, size)
	for _, numbers := range []chan uint64{first, second} {
		go func() {
			for i := range repeats {
				numbers <- i + 1
			}
		}()
	}
	for range 2 * repeats {
		sum += either(first, second)
	}
	return sum
}

func selectWait(repeats uint64) (sum uint64) {
	ping, pong := make(chan uint64, 1), make(chan uint64, 1)
	go func() {
		quiet := make(chan uint64, 1)
		for range repeats {
			pong <- either(ping, quiet)
		}
	}()
	quiet := make(chan uint64, 1)
	for i := range repeats {
		ping <- i + 1
		sum += either(pong, quiet)
	}
	return sum
}

func mutex(repeats uint64) uint64 { return locking(repeats, false) }

func mutexYield(repeats uint64) uint64 { return locking(repeats, true) }

func locking(repeats uint64, yield bool) (sum uint64) {
	var lock sync.Mutex
	start(func() uint64 {
		for i := range repeats {
			lock.Lock()
			if yield {
				runtime.Gosched()
			}
			sum += i + 1
			lock.Unlock()
		}
		return 0
	})()
	return sum
}

func rwlock(repeats uint64) uint64 {
	var lock sync.RWMutex
	var written uint64
	read := start(func() (read uint64) {
		for number := uint64(1); number <= repeats; number++ {
			if number%writeEvery == 0 {
				lock.Lock()
				written += number
				lock.Unlock()
			} else {
				lock.RLock()
				runtime.KeepAlive(written)
				lock.RUnlock()
				read += number
			}
		}
		return read
	})()
	return read + written
}

func condvar(repeats uint64) (sum uint64) {
	var lock sync.Mutex
	var slot uint64
	filled, emptied := sync.NewCond(&lock), sync.NewCond(&lock)
	total := start(func() uint64 {
		for i := range repeats {
			lock.Lock()
			for slot != 0 {
				emptied.Wait()
			}
			slot = i + 1
			lock.Unlock()
			filled.Signal()
		}
		return 0
	})
	for range repeats * uint64(threads) {
		lock.Lock()
		for slot == 0 {
			filled.Wait()
		}
		sum, slot = sum+slot, 0
		lock.Unlock()
		emptied.Signal()
	}
	return sum + total()
}

func onceDone(repeats uint64) uint64 {
	var once sync.Once
	var calls, sum uint64
	for i := range repeats {
		once.Do(func() { calls++ })
		sum += i + 1
	}
	return sum * calls
}

func onceRace(repeats uint64) uint64 {
	cells := make([]struct {
		once  sync.Once
		value uint64
	}, repeats)
	return start(func() (sum uint64) {
		for i := range repeats {
			cell := &cells[i]
			cell.once.Do(func() {
				runtime.Gosched()
				cell.value = i + 1
			})
			sum += cell.value
		}
		return sum
	})()
}
