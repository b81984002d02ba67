//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"trestle/test/internal/sandbox"
)

const secretRefresh = time.Second

// box is what a container runtime would give a pod: a network, variables, and a root that holds only the binary and the mounts.
type box struct {
	run       *podRun
	container container
	host      sandbox.Host
	root      string
	args, env []string
	// dataDir is where the pod's persistent volume is, outside the box.
	dataDir     string
	secrets     []*secretVolume
	refreshedAt time.Time
}

func newBox(r *podRun, c container, host sandbox.Host) (*box, error) {
	b := &box{run: r, container: c, host: host, root: r.path("root")}
	if err := errors.Join(b.setVariables(), b.mountRoot()); err != nil {
		b.remove()
		return nil, err
	}
	return b, nil
}

func (b *box) remove() { _ = unix.Unmount(b.root, unix.MNT_DETACH) } // It fails only if the root was never mounted.

// command runs trestle in the box, as the pod's user and with no capabilities.
func (b *box) command(args ...string) *exec.Cmd {
	unshare, _ := exec.LookPath("unshare") // The sandbox was made with it.
	user := b.run.Spec.SecurityContext
	cmd := exec.Command("nsenter", append([]string{
		"--net=" + b.host.Namespace, unshare, fmt.Sprint("--map-user=", user.RunAsUser), fmt.Sprint("--map-group=", user.RunAsGroup),
		"--root=" + b.root, "/trestle",
	}, args...)...)
	cmd.Env = append([]string{"HOME=/"}, b.env...)
	return cmd
}

func (b *box) prober(p *probe) *prober {
	result := &prober{probe: p, passed: p == nil}
	for _, port := range b.container.Ports {
		if p != nil && port.Name == p.HTTPGet.Port {
			result.url = "http://" + net.JoinHostPort(b.host.Address, strconv.Itoa(port.ContainerPort)) + p.HTTPGet.Path
		}
	}
	return result
}

func (b *box) setVariables() error {
	if b.run.Spec.EnableServiceLinks {
		services, err := list[service](b.run.kubelet.api, "/api/v1/namespaces/"+b.run.Metadata.Namespace+"/services")
		if err != nil {
			return err
		}
		for _, s := range services {
			b.env = append(b.env, fmt.Sprintf("%s_PORT=tcp://%s", strings.ToUpper(strings.ReplaceAll(s.Metadata.Name, "-", "_")),
				net.JoinHostPort(s.Spec.ClusterIP, strconv.Itoa(s.Spec.Ports[0].Port))))
		}
	}
	var references []string
	for _, variable := range b.container.Env {
		if variable.ValueFrom != nil {
			var err error
			if variable.Value, err = b.field(variable.ValueFrom.FieldRef.FieldPath); err != nil {
				return err
			}
		}
		b.env = append(b.env, variable.Name+"="+variable.Value)
		references = append(references, "$("+variable.Name+")", variable.Value)
	}
	for _, arg := range b.container.Args {
		b.args = append(b.args, strings.NewReplacer(references...).Replace(arg))
	}
	return nil
}

var labelField = regexp.MustCompile(`^metadata\.labels\['(.+)'\]$`)

func (b *box) field(path string) (string, error) {
	switch label := labelField.FindStringSubmatch(path); {
	case label != nil:
		return b.run.Metadata.Labels[label[1]], nil
	case path == "metadata.name":
		return b.run.Metadata.Name, nil
	case path == "status.podIP":
		return b.host.Address, nil
	default:
		return "", fmt.Errorf("this kubelet doesn't know the field %q", path)
	}
}

func (b *box) mountRoot() error {
	resolver := fmt.Sprintf("nameserver %s\nsearch %s.svc.%[3]s svc.%[3]s %[3]s\noptions ndots:5\n", sandboxAddress, b.run.Metadata.Namespace, clusterDomain)
	if err := errors.Join(os.MkdirAll(b.root, 0o755), unix.Mount("tmpfs", b.root, "tmpfs", 0, "")); err != nil {
		return err
	}
	err := errors.Join(
		os.Mkdir(b.root+"/etc", 0o755), os.WriteFile(b.root+"/etc/resolv.conf", []byte(resolver), 0o644),
		os.WriteFile(b.root+"/trestle", nil, 0o755), bind(b.run.kubelet.binary, b.root+"/trestle", true),
		os.Mkdir(b.root+"/proc", 0o755), bind("/proc", b.root+"/proc", false))
	for _, mount := range b.container.VolumeMounts {
		// The API server has checked that the volume exists.
		dir, dirErr := b.volumeDir(b.run.Spec.Volumes[slices.IndexFunc(b.run.Spec.Volumes, func(v volume) bool { return v.Name == mount.Name })])
		err = errors.Join(err, dirErr, os.MkdirAll(b.root+mount.MountPath, 0o755), bind(dir, b.root+mount.MountPath, mount.ReadOnly))
	}
	if b.container.SecurityContext.ReadOnlyRootFilesystem {
		err = errors.Join(err, makeReadOnly(b.root))
	}
	return err
}

func bind(source, target string, readOnly bool) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	if readOnly {
		return makeReadOnly(target)
	}
	return nil
}

func makeReadOnly(mount string) error {
	return unix.MountSetattr(unix.AT_FDCWD, mount, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func (b *box) volumeDir(v volume) (string, error) {
	a, namespace := b.run.kubelet.api, "/api/v1/namespaces/"+b.run.Metadata.Namespace
	switch {
	case v.Secret != nil:
		s := &secretVolume{api: a, path: namespace + "/secrets/" + v.Secret.SecretName, dir: b.run.path("secrets", b.container.Name, v.Name)}
		b.secrets = append(b.secrets, s)
		return s.dir, errors.Join(os.MkdirAll(s.dir, 0o755), s.refresh())
	case v.PersistentVolumeClaim != nil:
		var claim struct{ Spec struct{ VolumeName string } }
		err := a.get(namespace+"/persistentvolumeclaims/"+v.PersistentVolumeClaim.ClaimName, &claim)
		b.dataDir = filepath.Join(b.run.kubelet.dir, "volumes", claim.Spec.VolumeName)
		return b.dataDir, errors.Join(err, os.MkdirAll(filepath.Join(b.dataDir, "lost+found"), 0o755))
	case v.EmptyDir != nil:
		dir := b.run.path("scratch", v.Name)
		return dir, os.MkdirAll(dir, 0o755)
	default:
		return "", fmt.Errorf("this kubelet cannot mount the volume %s", v.Name)
	}
}

// refreshSecrets leaves the files of a Secret that has been deleted, as a kubelet does.
func (b *box) refreshSecrets() (err error) {
	if time.Since(b.refreshedAt) > secretRefresh {
		b.refreshedAt = time.Now()
		for _, s := range b.secrets {
			err = errors.Join(err, ignoreGone(s.refresh()))
		}
	}
	return err
}
