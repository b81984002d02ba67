//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// dropTimeout is how long a connection must go unanswered to count as dropped.
const dropTimeout = 500 * time.Millisecond

func (l *life) checkNetworkPolicy() {
	target := l.pods("storage")["trestle-0"].Status.PodIP
	for _, visitor := range []struct {
		name, labels, image string
		reaches             []int
	}{
		{"application", "app=shop", "trestle:" + firstTag, []int{10002, 10003}},
		{"prometheus", "app.kubernetes.io/name=prometheus", privateRepository + ":" + firstTag, []int{10002, 10003, 10006}},
		{"namesake", "app.kubernetes.io/name=trestle,app.kubernetes.io/instance=trestle", publicRepository + ":missing", []int{10002, 10003}},
	} {
		// A pod that waits for its image has a network all the same.
		l.run("kubectl", "run", visitor.name, "--namespace=default", "--labels="+visitor.labels, "--image="+visitor.image)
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
		if run := (release{l.cluster, "default"}).latest(visitor.name); run.box.Load() != nil {
			l.t.Errorf("a pod has started from %s", visitor.image)
		}
	}
	l.run("kubectl", "delete", "pods", "--namespace=default", "--all", "--wait=false")
}

// dialFrom needs a goroutine of its own.
func dialFrom(namespace, address string) error {
	if err := enterNetwork(namespace); err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", address, dropTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}
