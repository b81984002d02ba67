package devcluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/wait"
	"trestle/server"
)

const (
	restartDelay = 3 * time.Second
	initTimeout  = 30 * time.Second
	readyPoll    = 20 * time.Millisecond
	slowStart    = 15 * time.Second
)

func (c *cluster) runChildren(ctx context.Context) error {
	// The children outlast ctx, until serve has removed the record.
	running, stopChildren := context.WithCancel(context.WithoutCancel(ctx))
	var supervisors sync.WaitGroup
	defer supervisors.Wait()
	defer stopChildren()

	c.children = make([]atomic.Pointer[child], c.Nodes)
	// They start together, since a node with damaged files waits to hear from the others.
	starts := make([]chan error, c.Nodes)
	for i := range starts {
		starts[i] = make(chan error, 1)
		supervisors.Go(func() { c.supervise(running, i+1, starts[i]) })
	}
	for i, started := range starts {
		select {
		case err := <-started:
			if err != nil {
				return fmt.Errorf("node %d: %w", i+1, err)
			}
		case <-ctx.Done():
			return nil
		}
	}
	for number := 1; number <= c.Nodes; number++ {
		c.announce(number)
	}
	defer c.drainChildren()
	return c.serve(ctx, nodeControls{waitServing: c.waitChildrenReady, open: c.openChildren, initialize: func(g server.Genesis) error {
		ctx, cancel := context.WithTimeout(ctx, initTimeout)
		defer cancel()
		_, err := server.Init(ctx, c.secrets, c.record.Nodes, g)
		return err
	}})
}

// openChildren opens the first node last, so that its probe speaks for all.
func (c *cluster) openChildren() {
	c.opened.Store(true)
	for number := c.Nodes; number >= 1; number-- {
		c.openChild(number)
	}
}

func (c *cluster) openChild(number int) {
	faults := c.Faults
	faults.Seed += uint64(number - 1)                                       // Otherwise a client that fails over would meet the same fault on each node.
	_, _ = c.children[number-1].Load().ask(order{Open: &openOrder{faults}}) // A child that has died is told when it is started again.
}

// drainChildren comes before any node is stopped, since a request in flight on one needs a majority of them.
func (c *cluster) drainChildren() {
	drained := make(chan struct{}, len(c.children))
	for i := range c.children {
		go func() {
			_, _ = c.children[i].Load().ask(order{Drain: true}) // A child that has died has no requests.
			drained <- struct{}{}
		}()
	}
	timeout := time.After(stopTimeout)
	for range c.children {
		select {
		case <-drained:
		case <-timeout:
			return
		}
	}
}

// supervise keeps a node running until ctx ends. It gives up only if the first start fails.
func (c *cluster) supervise(ctx context.Context, number int, started chan<- error) {
	// Linux ends a child with the thread that started it, so that thread has to last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	err := c.startChild(ctx, number)
	if started <- err; err != nil {
		return
	}
	for {
		if err == nil {
			err = c.children[number-1].Load().wait()
		}
		if ctx.Err() != nil {
			return
		}
		c.notify("node %d: %v; starting it again in %v", number, err, restartDelay)
		if !wait.Pause(ctx, restartDelay) {
			return
		}
		if err = c.startChild(ctx, number); err == nil {
			c.announce(number)
		}
	}
}

func (c *cluster) startChild(ctx context.Context, number int) error {
	started, err := startChild(ctx, c.spec(number))
	if err != nil {
		return err
	}
	if c.children[number-1].Store(started); c.opened.Load() {
		c.openChild(number)
	}
	return nil
}

func (c *cluster) announce(number int) {
	pid := c.children[number-1].Load().cmd.Process.Pid
	c.notify("node %d: pid %d, endpoint %s", number, pid, c.endpoint(number))
}

func (c *cluster) waitChildrenReady(ctx context.Context) error {
	defer time.AfterFunc(slowStart, func() { c.notify("The nodes are not ready yet. --log-level info shows what they are doing.") }).Stop()
	for number := 1; number <= c.Nodes; number++ {
		for !errors.Is(Probe(ctx, c.spec(number).Port), server.ErrPreparing) {
			if !wait.Pause(ctx, readyPoll) {
				return ctx.Err()
			}
		}
	}
	return nil
}
