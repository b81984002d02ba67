package gossip

import (
	"errors"
	"fmt"
	"net"

	"github.com/hashicorp/go-sockaddr"
)

// chooseAddresses returns IP addresses, which are all that memberlist takes.
// Given a host name to bind, it would quietly listen on every interface.
func chooseAddresses(bindHost, advertiseHost string) (bind, advertise string, err error) {
	bindIP, err := lookUp(bindHost)
	if err != nil {
		return "", "", fmt.Errorf("find the address to listen on: %w", err)
	}
	advertiseIP, err := lookUp(advertiseHost)
	if err != nil {
		return "", "", fmt.Errorf("find the address to advertise: %w", err)
	}
	switch {
	case !advertiseIP.IsUnspecified():
		return bindIP.String(), advertiseIP.String(), nil
	case !bindIP.IsUnspecified():
		return bindIP.String(), bindIP.String(), nil
	}
	private, err := sockaddr.GetPrivateIP()
	if err != nil {
		return "", "", fmt.Errorf("find a private address to advertise: %w", err)
	}
	if private == "" {
		return "", "", errors.New("this machine has no private address: name the one that other nodes should use with --advertise")
	}
	return bindIP.String(), private, nil
}

// lookUp picks the same address for a host as net.Listen does.
func lookUp(host string) (net.IP, error) {
	if host == "" {
		return net.IPv4zero, nil
	}
	addr, err := net.ResolveIPAddr("ip", host)
	if err != nil {
		return nil, err
	}
	return addr.IP, nil
}
