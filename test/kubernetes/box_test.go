//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"trestle/test/internal/sandbox"
	"trestle/test/must"
)

const secretRefresh = time.Second

// box is what a container runtime would give a container: a network, variables, a user, and a root that holds only
// the image's files and the mounts.
type box struct {
	run       *podRun
	container container
	host      sandbox.Host
	image     *image
	// dir has the root, and the layer over the image in which its mount points are made.
	dir       string
	args, env []string
	// dataDir is where the pod's persistent volume is, outside the box.
	dataDir     string
	secrets     []*fileVolume
	refreshedAt time.Time
}

func newBox(r *podRun, c container, host sandbox.Host) (*box, error) {
	b := &box{run: r, container: c, host: host, image: r.kubelet.image, dir: r.path("containers", c.Name)}
	if err := errors.Join(b.setVariables(), b.mountRoot()); err != nil {
		b.remove()
		return nil, err
	}
	return b, nil
}

func (b *box) root() string { return b.dir + "/root" }

func (b *box) remove() { _ = unix.Unmount(b.dir, unix.MNT_DETACH) } // It fails only if nothing was mounted.

// command runs the image's entrypoint in the box.
func (b *box) command(args ...string) *exec.Cmd {
	config, security := b.image.Config, b.run.Spec.SecurityContext
	p := process{
		Root: b.root(), Network: b.host.Namespace, Hostname: b.run.Metadata.Name, Dir: config.WorkingDir,
		Args: slices.Concat(config.Entrypoint, args), Env: b.env,
	}
	must.Get(fmt.Sscanf(config.User, "%d:%d", &p.User, &p.Group))
	if security.RunAsUser != 0 {
		p.User, p.Group = security.RunAsUser, security.RunAsGroup
	}
	if security.FSGroup != 0 {
		p.Groups = []int{security.FSGroup}
	}
	return p.command()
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
	b.env = append([]string{"HOME=/", "HOSTNAME=" + b.run.Metadata.Name, "KUBERNETES_SERVICE_HOST=" + apiServiceAddress}, b.image.Config.Env...)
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
		variable.Value = strings.NewReplacer(references...).Replace(variable.Value)
		b.env = slices.DeleteFunc(b.env, func(earlier string) bool { return strings.HasPrefix(earlier, variable.Name+"=") })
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

// mountRoot makes no volume for the image's VOLUME, as not every runtime does.
func (b *box) mountRoot() error {
	root := b.root()
	if err := errors.Join(os.MkdirAll(b.dir, 0o755), unix.Mount("tmpfs", b.dir, "tmpfs", 0, "")); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(root, 0o755), os.Mkdir(b.dir+"/upper", 0o755), os.Mkdir(b.dir+"/work", 0o755),
		unix.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", b.image.root, b.dir))); err != nil {
		return fmt.Errorf("mount the image: %w", err)
	}
	resolver := fmt.Sprintf("nameserver %s\nsearch %s.svc.%[3]s svc.%[3]s %[3]s\noptions ndots:5\n", sandboxAddress, b.run.Metadata.Namespace, clusterDomain)
	err := errors.Join(
		os.MkdirAll(root+"/etc", 0o755), os.MkdirAll(root+"/proc", 0o755), os.WriteFile(root+"/etc/resolv.conf", []byte(resolver), 0o644),
		os.WriteFile(root+"/etc/hosts", []byte("127.0.0.1 localhost\n"+b.host.Address+" "+b.run.Metadata.Name+"\n"), 0o644))
	for _, mount := range b.container.VolumeMounts {
		// The API server has checked that the volume exists.
		dir, dirErr := b.volumeDir(b.run.Spec.Volumes[slices.IndexFunc(b.run.Spec.Volumes, func(v volume) bool { return v.Name == mount.Name })])
		err = errors.Join(err, dirErr, os.MkdirAll(root+mount.MountPath, 0o755), bind(dir, root+mount.MountPath, mount.ReadOnly))
	}
	if b.container.SecurityContext.ReadOnlyRootFilesystem {
		err = errors.Join(err, makeReadOnly(root))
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
