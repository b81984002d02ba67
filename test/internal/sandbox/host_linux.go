package sandbox

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
)

// HostNetwork holds the address of every Host.
const HostNetwork = "10.0.0.0/12"

// Host is a network namespace with one link to the sandbox's own. That one routes between the hosts,
// so rules there can tell any sender and receiver apart.
type Host struct {
	// Namespace is a path, as nsenter takes it.
	Namespace string
	// Address is never given to another host.
	Address string
	// Gateway is the sandbox's end of the link, which every host can reach.
	Gateway string
}

var hostCount atomic.Int32

// NewHost makes a host.
func NewHost() (Host, error) {
	number := hostCount.Add(1)
	name, subnet := fmt.Sprint("host", number), fmt.Sprintf("10.%d.%d", number/256, number%256)
	host := Host{Namespace: "/run/netns/" + name, Address: subnet + ".2", Gateway: subnet + ".1"}
	if err := Run(fmt.Sprintf(`netns add %[1]s
		link add %[1]s type veth peer name eth0 netns %[1]s
		address add %[2]s.1/24 dev %[1]s
		link set dev %[1]s up
`, name, subnet), "ip", "-batch", "-"); err != nil {
		return host, err
	}
	return host, Run(fmt.Sprintf(`link set lo up
		address add %[1]s.2/24 dev eth0
		link set eth0 up
		route add default via %[1]s.1
`, subnet), "nsenter", "--net="+host.Namespace, "ip", "-batch", "-")
}

// Remove takes the host away, once its processes have ended.
func (h Host) Remove() error { return Run("", "ip", "netns", "delete", filepath.Base(h.Namespace)) }
