package process

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Address returns the loopback address with a port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// PortBlocks divides the loopback ports from First on into Count blocks of Size ports.
type PortBlocks struct{ First, Size, Count int }

// Reserve picks a block whose TCP and UDP ports are free, and returns its first port.
//
// The reservation is a listener on the block's last port. So it holds against other processes,
// lasts while a killed node's ports are unbound, and cannot outlive its owner.
func (b PortBlocks) Reserve() (first int, reservation io.Closer, err error) {
	for _, block := range rand.Perm(b.Count) {
		first = b.First + block*b.Size
		if reservation, err = net.Listen("tcp", Address(first+b.Size-1)); err != nil {
			continue
		}
		if areFree(first, b.Size-1) {
			return first, reservation, nil
		}
		_ = reservation.Close()
	}
	return 0, nil, fmt.Errorf("no block of %d ports from %d on is free", b.Size, b.First)
}

func areFree(first, count int) bool {
	for port := first; port < first+count; port++ {
		if tcp, err := net.Listen("tcp", Address(port)); err != nil || tcp.Close() != nil {
			return false
		}
		if udp, err := net.ListenPacket("udp", Address(port)); err != nil || udp.Close() != nil {
			return false
		}
	}
	return true
}
