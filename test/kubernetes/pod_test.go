//go:build kubernetes && linux

package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"trestle/proto/wait"
	"trestle/test/internal/sandbox"
)

// podRun is the life of one pod, which has one container after any init containers. None is started twice.
type podRun struct {
	pod
	kubelet *kubelet
	// gracePeriod is set once the pod has been deleted.
	gracePeriod atomic.Pointer[time.Duration]
	// broken is set by a test to have the container killed, and not started again.
	broken atomic.Bool
	// These two are set before the container starts.
	host atomic.Pointer[sandbox.Host]
	box  atomic.Pointer[box]
}

func (r *podRun) path(names ...string) string {
	return filepath.Join(r.kubelet.dir, "pods", r.Metadata.UID, filepath.Join(names...))
}

func (r *podRun) container() container { return r.Spec.Containers[0] }

func (r *podRun) run(ctx context.Context) error {
	host, err := sandbox.NewHost()
	if err != nil {
		return err
	}
	r.host.Store(&host)
	if err := errors.Join(r.report(object{"podIP": host.Address}), r.runContainer(ctx, host)); err != nil {
		return err
	}
	for r.gracePeriod.Load() == nil && ctx.Err() == nil {
		wait.Pause(ctx, syncInterval)
	}
	return errors.Join(host.Remove(), ignoreGone(r.kubelet.api.call(http.MethodDelete, r.pod.path(),
		object{"gracePeriodSeconds": 0, "preconditions": object{"uid": r.Metadata.UID}}, nil)))
}

func ignoreGone(err error) error {
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}

func (r *podRun) report(status object) error {
	return ignoreGone(r.kubelet.api.call(http.MethodPatch, r.pod.path()+"/status", object{"status": status}, nil))
}

func (r *podRun) reportPhase(phase string, ready bool) error {
	status := map[bool]string{true: "True", false: "False"}[ready]
	return r.report(object{"phase": phase, "conditions": []object{
		{"type": "Ready", "status": status, "lastTransitionTime": time.Now().UTC().Format(time.RFC3339)},
	}})
}

func (r *podRun) runContainer(ctx context.Context, host sandbox.Host) error {
	if !canPull(r.pod) {
		return nil
	}
	if err := os.MkdirAll(r.path(), 0o755); err != nil {
		return err
	}
	log, err := os.Create(r.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	for _, c := range r.Spec.InitContainers {
		b, err := newBox(r, c, host)
		if err != nil {
			return err
		}
		cmd := b.command(b.args...)
		cmd.Stdout, cmd.Stderr = log, log
		exit := cmd.Run()
		if b.remove(); exit != nil {
			return r.reportExit(exit)
		}
	}
	b, err := newBox(r, r.container(), host)
	if err != nil {
		return err
	}
	defer b.remove()
	r.box.Store(b)
	cmd := b.command(b.args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	alive, ended := context.WithCancel(ctx)
	exit := make(chan error, 1)
	go func() {
		exit <- cmd.Wait()
		ended()
	}()
	err = r.supervise(alive, b, cmd)
	_ = cmd.Process.Kill() // It fails only if the process has ended already.
	return errors.Join(err, r.reportExit(<-exit))
}

func (r *podRun) reportExit(exit error) error {
	switch isNode := r.Spec.RestartPolicy == "Always"; {
	case r.broken.Load():
		return r.reportPhase("Running", false)
	case isNode && r.gracePeriod.Load() == nil:
		return fmt.Errorf("it ended by itself: %w", exit)
	case isNode && exit != nil:
		return fmt.Errorf("it did not stop cleanly: %w", exit)
	case exit != nil:
		return r.reportPhase("Failed", false)
	default:
		return r.reportPhase("Succeeded", false)
	}
}

// supervise probes the container until it ends or is broken, and stops it when the pod is deleted.
func (r *podRun) supervise(alive context.Context, b *box, cmd *exec.Cmd) error {
	c := r.container()
	startup, liveness, readiness := b.prober(c.StartupProbe), b.prober(c.LivenessProbe), b.prober(c.ReadinessProbe)
	err := r.reportPhase("Running", false)
	for ready := false; err == nil && wait.Pause(alive, syncInterval) && !r.broken.Load(); {
		if grace := r.gracePeriod.Load(); grace != nil {
			stopping, cancel := context.WithTimeout(alive, *grace)
			defer cancel()
			wait.Pause(stopping, time.Duration(c.Lifecycle.PreStop.Sleep.Seconds)*time.Second)
			_ = cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has ended already.
			<-stopping.Done()
			return nil
		}
		if !startup.passed {
			err = startup.poll()
			continue
		}
		// A node may take any time to become ready, but must then stay so.
		unready := readiness.poll()
		if err = errors.Join(liveness.poll(), b.refreshSecrets()); ready {
			err = errors.Join(err, unready)
		} else if ready = readiness.passed; ready {
			err = errors.Join(err, r.reportPhase("Running", true))
		}
	}
	return err
}

// prober runs one of a container's probes. One that the container doesn't have passes.
type prober struct {
	*probe
	url      string
	passed   bool
	failures int
	due      time.Time
}

// poll probes if it is time to, and returns an error once too many in a row have failed.
func (p *prober) poll() error {
	if p.probe == nil || time.Now().Before(p.due) {
		return nil
	}
	p.due = time.Now().Add(time.Duration(p.PeriodSeconds) * time.Second)
	client := http.Client{Timeout: time.Duration(p.TimeoutSeconds) * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(p.url)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			p.passed, p.failures = true, 0
			return nil
		}
		err = errors.New(response.Status)
	}
	if p.failures++; p.failures < p.FailureThreshold {
		return nil
	}
	return fmt.Errorf("%d probes of %s have failed: %w", p.failures, p.url, err)
}
