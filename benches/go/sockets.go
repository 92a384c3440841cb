package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

func listen() net.Listener {
	// The other servers set no keep-alive either.
	config := net.ListenConfig{KeepAlive: -1}
	return must(config.Listen(context.Background(), "tcp", loopback))
}

func serve(handle func([]byte)) {
	listener := listen()
	fmt.Printf("port=%d\n", listener.Addr().(*net.TCPAddr).Port)
	for {
		go echo(must(listener.Accept()), size, handle)
	}
}

func compute(message []byte) {
	message[1] = byte(churn(int(message[0]) * 256))
}

// Inlined, it could be dropped where its result is unused.
//
//go:noinline
func churn(steps int) uint64 {
	state := uint64(1)
	for range steps {
		state ^= state << 13
		state ^= state >> 7
		state ^= state << 17
	}
	return state
}

func echo(conn net.Conn, size int, handle func([]byte)) {
	defer conn.Close()
	buffer := make([]byte, size)
	for {
		length, err := conn.Read(buffer)
		if err != nil {
			return
		}
		handle(buffer)
		if _, err := conn.Write(buffer[:length]); err != nil {
			return
		}
	}
}

// timed gives each read a timeout of its own.
type timed struct{ net.Conn }

func (conn timed) Read(buffer []byte) (int, error) {
	check(conn.SetReadDeadline(time.Now().Add(never)))
	return conn.Conn.Read(buffer)
}

func timedRead(repeats uint64) uint64 {
	return start(func() uint64 {
		near, far := tcpPair()
		go echo(timed{far}, size, func([]byte) {})
		return roundTrips(repeats, timed{near})
	})()
}

func unix(repeats uint64) uint64 {
	open := func(fd int) net.Conn {
		file := os.NewFile(uintptr(fd), "")
		defer file.Close()
		return must(net.FileConn(file))
	}
	return start(func() uint64 {
		pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
		go echo(open(pair[1]), size, func([]byte) {})
		return roundTrips(repeats, open(pair[0]))
	})()
}

func udp(repeats uint64) uint64 {
	return start(func() uint64 {
		far := must(net.ListenUDP("udp", must(net.ResolveUDPAddr("udp", loopback))))
		defer far.Close()
		go func() {
			buffer := make([]byte, size)
			for range repeats {
				length, sender, err := far.ReadFromUDPAddrPort(buffer)
				check(err)
				must(far.WriteToUDPAddrPort(buffer[:length], sender))
			}
		}()
		return roundTrips(repeats, must(net.DialUDP("udp", nil, far.LocalAddr().(*net.UDPAddr))))
	})()
}

func bulk(repeats uint64) (sum uint64) {
	near, far := tcpPair()
	defer near.Close()
	go func() {
		defer far.Close()
		block := make([]byte, size)
		for i := range repeats {
			send(far, block, i+1)
		}
	}()
	block := make([]byte, size)
	for range repeats {
		sum += receive(near, block)
	}
	return sum
}

func tcpPair() (near, far net.Conn) {
	listener := must(net.Listen("tcp", loopback))
	defer listener.Close()
	near = must(net.Dial("tcp", listener.Addr().String()))
	return near, must(listener.Accept())
}

func roundTrips(repeats uint64, conn net.Conn) (sum uint64) {
	defer conn.Close()
	request, reply := make([]byte, size), make([]byte, size)
	for i := range repeats {
		send(conn, request, i+1)
		sum += receive(conn, reply)
	}
	return sum
}

func send(conn net.Conn, message []byte, number uint64) {
	binary.LittleEndian.PutUint64(message, number)
	must(conn.Write(message))
}

func receive(conn net.Conn, message []byte) uint64 {
	must(io.ReadFull(conn, message))
	return binary.LittleEndian.Uint64(message)
}
