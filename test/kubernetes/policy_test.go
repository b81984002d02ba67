//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// dropTimeout is how long a connection must go unanswered to count as dropped.
const dropTimeout = 500 * time.Millisecond

func (l *life) checkNetworkPolicy() {
	target := l.pods("storage")["trestle-0"].Status.PodIP
	for _, visitor := range []struct {
		name, labels string
		reaches      []int
	}{
		{"application", "app=shop", []int{10002, 10003}},
		{"prometheus", "app.kubernetes.io/name=prometheus", []int{10002, 10003, 10006}},
		{"namesake", "app.kubernetes.io/name=trestle,app.kubernetes.io/instance=trestle", []int{10002, 10003}},
	} {
		// A pod that waits for its image has a network all the same.
		l.run("kubectl", "run", visitor.name, "--namespace=default", "--labels="+visitor.labels, "--image=missing")
		eventually(l.t, fmt.Sprint(visitor.name, " to reach only the ports ", visitor.reaches), func() error {
			run := release{l.cluster, "default"}.latest(visitor.name)
			if run == nil || run.host.Load() == nil {
				return errGone
			}
			var dials errgroup.Group
			for port := 10002; port <= 10006; port++ {
				dials.Go(func() error {
					err := dialFrom(run.host.Load().Namespace, net.JoinHostPort(target, strconv.Itoa(port)))
					if slices.Contains(visitor.reaches, port) {
						return err
					}
					if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
						return fmt.Errorf("port %d is not silent (error: %w)", port, err)
					}
					return nil
				})
			}
			return dials.Wait()
		})
	}
	l.run("kubectl", "delete", "pods", "--namespace=default", "--all", "--wait=false")
}

// dialFrom leaves its goroutine in another network namespace, on a thread that ends with it.
func dialFrom(namespace, address string) error {
	file, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer file.Close()
	runtime.LockOSThread()
	if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", address, dropTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}
