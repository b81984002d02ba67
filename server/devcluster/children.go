package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"

	"trestle/partition/rounds"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
)

const (
	restartDelay = 3 * time.Second
	initTimeout  = 30 * time.Second
	readyPoll    = 20 * time.Millisecond
	slowStart    = 15 * time.Second
)

func (c *cluster) runChildren(ctx context.Context) error {
	secrets, err := secret.Parse(c.record.Secret)
	if err != nil {
		return err
	}
	// The children outlast ctx, until serve has removed the record.
	running, stopChildren := context.WithCancel(context.WithoutCancel(ctx))
	var supervisors sync.WaitGroup
	defer supervisors.Wait()
	defer stopChildren()

	for number := 1; number <= c.Nodes; number++ {
		started := make(chan error, 1)
		supervisors.Go(func() { c.supervise(running, number, started) })
		select {
		case err := <-started:
			if err != nil {
				return fmt.Errorf("node %d: %w", number, err)
			}
		case <-ctx.Done():
			return nil
		}
	}
	return c.serve(ctx, c.waitChildrenReady, func(g server.Genesis) error {
		ctx, cancel := context.WithTimeout(ctx, initTimeout)
		defer cancel()
		_, err := server.Init(ctx, secrets, c.record.Nodes, g)
		return err
	})
}

// supervise keeps a node running until ctx ends. It gives up only if the first start fails.
func (c *cluster) supervise(ctx context.Context, number int, started chan<- error) {
	// Linux ends a child with the thread that started it, so that thread has to last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	child, err := c.startChild(ctx, number)
	if started <- err; err != nil {
		return
	}
	for {
		if err == nil {
			_ = child.Wait() // ProcessState has the outcome.
			err = fmt.Errorf("ended (%v)", child.ProcessState)
		}
		if ctx.Err() != nil {
			return
		}
		c.notify("node %d: %v; starting it again in %v", number, err, restartDelay)
		if !rounds.Pause(ctx, restartDelay) {
			return
		}
		child, err = c.startChild(ctx, number)
	}
}

// startChild returns once the node is listening.
func (c *cluster) startChild(ctx context.Context, number int) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, program, ChildCommand)
	child.Stderr, child.SysProcAttr = os.Stderr, dieWithParent()
	in, err := child.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := child.StdoutPipe()
	if err != nil {
		return nil, err
	}
	child.Cancel, child.WaitDelay = in.Close, stopTimeout+time.Second
	if err := child.Start(); err != nil {
		return nil, err
	}
	var answer report
	if err = json.NewEncoder(in).Encode(c.spec(number)); err == nil {
		err = json.NewDecoder(out).Decode(&answer)
	}
	if err == nil && answer.Error == "" {
		c.notify("node %d: pid %d, endpoint http://%s/%s", number, child.Process.Pid, c.Addresses()[number-1], tablepb.DevAccount)
		return child, nil
	}
	_ = in.Close()
	_ = child.Wait() // The answer or ProcessState says more.
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return nil, fmt.Errorf("ended as it started (%v)", child.ProcessState)
}

func (c *cluster) waitChildrenReady(ctx context.Context) error {
	defer time.AfterFunc(slowStart, func() { c.notify("The nodes are not ready yet. --log-level info shows what they are doing.") }).Stop()
	client := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for number := 1; number <= c.Nodes; number++ {
		url := "http://" + net.JoinHostPort(loopback, strconv.Itoa(c.spec(number).Port+server.AdminPortOffset)) + "/readyz"
		for {
			if response, err := client.Get(url); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
				break
			}
			if !rounds.Pause(ctx, readyPoll) {
				return ctx.Err()
			}
		}
	}
	return nil
}
