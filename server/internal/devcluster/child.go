package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"trestle/server"
)

// ChildCommand is the argument with which Run starts this program again for each node. It must lead to RunChild.
const ChildCommand = "dev-node"

// order is what a child may be sent after its nodeSpec.
type order struct {
	Open *openOrder
	// Drain asks it to finish its clients' requests and take no more.
	Drain bool
}

// report is a child's answer to its nodeSpec, or to an order.
type report struct {
	// Error says why the node could not start.
	Error        string
	CannotListen bool
}

// startError is a report of a failure.
type startError struct{ report report }

func (e startError) Error() string { return e.report.Error }

func (e startError) Is(target error) bool {
	return e.report.CannotListen && target == server.ErrCannotListen
}

// child is the parent's end of one run of RunChild.
type child struct {
	cmd     *exec.Cmd
	asking  sync.Mutex
	orders  *json.Encoder
	reports *json.Decoder
}

// startChild returns once the node is listening. The node stops when ctx ends.
func startChild(ctx context.Context, spec nodeSpec) (*child, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, ChildCommand)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, dieWithParent()
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Cancel, cmd.WaitDelay = in.Close, stopTimeout+time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, orders: json.NewEncoder(in), reports: json.NewDecoder(out)}
	answer, err := c.ask(spec)
	if err == nil && answer.Error == "" {
		return c, nil
	}
	_ = in.Close() // The child has failed already.
	if err = c.wait(); answer.Error != "" {
		err = startError{answer}
	}
	return nil, err
}

func (c *child) ask(message any) (answer report, err error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	if err = c.orders.Encode(message); err == nil {
		err = c.reports.Decode(&answer)
	}
	return answer, err
}

// wait says how the process ended, once it has.
func (c *child) wait() error {
	_ = c.cmd.Wait() // ProcessState has the outcome.
	return fmt.Errorf("ended (%v)", c.cmd.ProcessState)
}

// RunChild runs one node for a parent's Run. It stops when ctx ends or the input does, and the system ends
// the input however the parent dies.
func RunChild(ctx context.Context, in io.Reader, out io.Writer) error {
	var spec nodeSpec
	orders := json.NewDecoder(in)
	if err := orders.Decode(&spec); err != nil {
		return fmt.Errorf(`only "trestle dev" can start this command: %w`, err)
	}
	reports := json.NewEncoder(out)
	node, err := spec.start()
	if err != nil {
		return reports.Encode(report{Error: err.Error(), CannotListen: errors.Is(err, server.ErrCannotListen)})
	}
	if err := reports.Encode(report{}); err != nil {
		return errors.Join(err, stop(node))
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for next := (order{}); orders.Decode(&next) == nil; next = (order{}) {
			if next.Open != nil {
				next.Open.carryOut(node)
			}
			if next.Drain {
				_ = node.Drain(ctx) // Stopping tries again, and reports a failure.
			}
			_ = reports.Encode(report{}) // If the parent is gone, the input ends too.
		}
	}()
	<-ctx.Done()
	return stop(node)
}
