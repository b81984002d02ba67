//go:build kubernetes && linux

package kubernetes

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/proto/wait"
	"trestle/test/internal/sandbox"
)

const (
	syncInterval  = 200 * time.Millisecond
	shownLogLines = 25
)

// kubelet runs the pods of every machine. It fails the test if a node ends, or stops being ready, without cause.
type kubelet struct {
	t       *testing.T
	api     *api
	image   *image
	dir     string
	rules   string
	running sync.WaitGroup

	mu sync.Mutex
	// runs holds every pod so far, oldest first.
	runs []*podRun
}

func startKubelet(t *testing.T, a *api, image *image) *kubelet {
	k := &kubelet{t: t, api: a, image: image, dir: t.TempDir()}
	k.running.Go(func() {
		for wait.Pause(t.Context(), syncInterval) {
			if err := k.sync(t.Context()); err != nil {
				t.Errorf("the kubelet has stopped: %v", err)
				return
			}
		}
	})
	t.Cleanup(func() {
		k.running.Wait()
		if t.Failed() {
			k.showLogs()
		}
	})
	return k
}

func (k *kubelet) sync(ctx context.Context) error {
	pods, err := list[pod](k.api, "/api/v1/pods?fieldSelector=spec.nodeName!=")
	if err != nil {
		return err
	}
	for _, p := range pods {
		run := k.find(func(r *podRun) bool { return r.Metadata.UID == p.Metadata.UID })
		if run == nil {
			run = k.start(ctx, p)
		}
		if p.deleted() {
			run.gracePeriod.CompareAndSwap(nil, new(time.Duration(*p.Metadata.DeletionGracePeriodSeconds)*time.Second))
		}
	}
	policies, err := list[networkPolicy](k.api, "/apis/networking.k8s.io/v1/networkpolicies")
	if rules := firewall(policies, pods); err == nil && rules != k.rules {
		k.rules, err = rules, sandbox.Run(rules, "nft", "-f", "-")
	}
	return err
}

func (k *kubelet) start(ctx context.Context, p pod) *podRun {
	run := &podRun{pod: p, kubelet: k}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs = append(k.runs, run)
	k.running.Go(func() {
		if err := run.run(ctx); err != nil && ctx.Err() == nil {
			k.t.Errorf("pod %s: %v", p.Metadata.Name, err)
		}
	})
	return run
}

// find returns the latest pod that matches, or nil.
func (k *kubelet) find(matches func(*podRun) bool) *podRun {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := len(k.runs) - 1; i >= 0; i-- {
		if matches(k.runs[i]) {
			return k.runs[i]
		}
	}
	return nil
}

// logs returns what each pod so far has printed, under a heading.
func (k *kubelet) logs() (logs []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, run := range k.runs {
		log, _ := os.ReadFile(run.path("log")) // A pod that never started has none.
		logs = append(logs, run.Metadata.Namespace+"/"+run.Metadata.Name+"\n"+string(log))
	}
	return logs
}

func (k *kubelet) showLogs() {
	for _, log := range k.logs() {
		lines := strings.Split(log, "\n")
		k.t.Logf("the end of the output of %s:\n%s", lines[0], strings.Join(lines[max(1, len(lines)-shownLogLines):], "\n"))
	}
}
