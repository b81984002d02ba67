//go:build kubernetes && linux

package kubernetes

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

// The test's image is in these two repositories, under these two tags. The chart's default repository is neither.
const (
	publicRepository  = "registry.example.com/trestle"
	privateRepository = "private.example.com/trestle"
	// pullSecret opens the private one.
	pullSecret = "my-registry"

	firstTag, nextTag = "0.2.0", "next"
	nextImage         = publicRepository + ":" + nextTag
)

// image is the result of "make image".
type image struct {
	// root holds its files.
	root   string
	Config struct {
		User, WorkingDir string
		Entrypoint, Env  []string
	}
}

func buildImage(t *testing.T) *image {
	dir, name := t.TempDir(), publicRepository+":"+firstTag
	storage := []string{"--storage-driver=vfs", "--root=" + filepath.Join(dir, "root"), "--runroot=" + filepath.Join(dir, "run")}
	buildah := func(args ...string) string {
		return strings.TrimSpace(harness.Output(t, exec.Command("buildah", slices.Concat(storage, args)...)))
	}
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	harness.Output(t, exec.Command("make", "-C", harness.Root, "image", "IMAGE="+name, "BUILDER=buildah "+strings.Join(storage, " ")))
	var inspected struct{ OCIv1 image }
	must.OK(t, json.Unmarshal([]byte(buildah("inspect", "--type=image", name)), &inspected))
	inspected.OCIv1.root = buildah("mount", buildah("from", "--pull-never", name))
	return &inspected.OCIv1
}

func (i *image) binary() string { return filepath.Join(i.root, i.Config.Entrypoint[0]) }

// canPull reports whether every container of a pod has the test's image, and the pod may pull it.
func canPull(p pod) bool {
	hasSecret := slices.Contains(p.Spec.ImagePullSecrets, reference{pullSecret})
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		repository, tag, _ := strings.Cut(c.Image, ":")
		open := repository == publicRepository || repository == privateRepository && hasSecret
		if !open || tag != firstTag && tag != nextTag {
			return false
		}
	}
	return true
}
