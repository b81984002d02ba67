//go:build kubernetes && linux

// Package kubernetes installs the Helm chart against a real control plane, and runs the pods from the real image.
//
// No kubelet or container runtime takes part. This package stands in for those, for the registry, for the cluster's
// DNS, and for the network plugin that enforces a NetworkPolicy.
package kubernetes

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"trestle/test/harness"
	"trestle/test/internal/sandbox"
	"trestle/test/must"
)

const needs = `The Kubernetes tests need root on Linux, buildah, util-linux, iproute2, nftables and openssl,
and Helm, etcd and Kubernetes 1.34 on PATH. docs/kubernetes.md says how to install them.`

var programs = []string{"helm", "kubectl", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "openssl", "buildah"}

func TestMain(m *testing.M) {
	if os.Args[0] == initName {
		fmt.Fprintln(os.Stderr, "the container cannot start:", becomeContainer(os.Args[1]))
		os.Exit(1)
	}
	if err := prepare(); err != nil {
		fmt.Fprintf(os.Stderr, "%s\n%v\n", needs, err)
		os.Exit(1)
	}
	harness.Main(m)
}

func prepare() (err error) {
	for _, name := range programs {
		_, missing := exec.LookPath(name)
		err = errors.Join(err, missing)
	}
	if err != nil {
		return err
	}
	return sandbox.EnterWithUsers()
}

// eventually is must.Eventually with a longer pause, since each check is costly for the API server or a node.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	must.Eventually(t, what, func() error {
		err := check()
		if err != nil {
			time.Sleep(syncInterval)
		}
		return err
	})
}

// terminal runs commands as an operator would, but with none of this user's settings or credentials.
type terminal struct {
	t *testing.T
	// home is also the working directory.
	home string
}

func (u terminal) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = u.home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.home}
	return cmd
}

// try returns a command's standard output. An error holds its standard error.
func (u terminal) try(input, name string, args ...string) (string, error) {
	cmd := u.command(name, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = &commandError{fmt.Sprintf("%v: %v", cmd, err), stderr.String()}
	}
	return string(stdout), err
}

func (u terminal) run(name string, args ...string) string {
	u.t.Helper()
	printed, err := u.try("", name, args...)
	must.OK(u.t, err)
	return printed
}

// script runs lines of shell, and fails at the first that does.
func (u terminal) script(lines string) string {
	u.t.Helper()
	return u.run("bash", "-euo", "pipefail", "-c", lines)
}

func (u terminal) apply(manifest string, flags ...string) string {
	u.t.Helper()
	printed, err := u.try(manifest, "kubectl", append([]string{"apply", "--filename=-"}, flags...)...)
	must.OK(u.t, err)
	return printed
}

type commandError struct{ summary, stderr string }

func (e *commandError) Error() string { return e.summary + "\n" + e.stderr }

// refused fails the test unless there is an error that mentions the cause.
func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if failure, ok := errors.AsType[*commandError](err); ok {
		err = errors.New(failure.stderr) // The command line may well mention it.
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("want an error about %q, got: %v", cause, err)
	}
}
