//go:build kubernetes && linux

package kubernetes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
)

// volumeDir prepares a volume, with the owner and the mode that a kubelet gives it.
func (b *box) volumeDir(v volume) (string, error) {
	a, namespace := b.run.kubelet.api, "/api/v1/namespaces/"+b.run.Metadata.Namespace
	files := &fileVolume{dir: b.dir + "/volumes/" + v.Name, group: b.run.Spec.SecurityContext.FSGroup}
	switch {
	case v.Secret != nil:
		files.mode, files.read = v.Secret.DefaultMode, func() (map[string][]byte, error) {
			var s secret
			err := a.get(namespace+"/secrets/"+v.Secret.SecretName, &s)
			return s.Data, err
		}
		b.secrets = append(b.secrets, files)
		return files.dir, files.refresh()
	case v.Projected != nil:
		files.mode, files.read = v.Projected.DefaultMode, func() (map[string][]byte, error) { return b.project(v.Projected.Sources) }
		return files.dir, files.refresh()
	case v.PersistentVolumeClaim != nil:
		var claim struct{ Spec struct{ VolumeName string } }
		err := a.get(namespace+"/persistentvolumeclaims/"+v.PersistentVolumeClaim.ClaimName, &claim)
		b.dataDir = filepath.Join(b.run.kubelet.dir, "volumes", claim.Spec.VolumeName)
		return b.dataDir, errors.Join(err, b.makeVolume(b.dataDir, 0o755), os.MkdirAll(filepath.Join(b.dataDir, "lost+found"), 0o700))
	case v.EmptyDir != nil:
		dir := b.run.path("scratch", v.Name)
		return dir, b.makeVolume(dir, 0o777)
	default:
		return "", fmt.Errorf("this kubelet cannot mount the volume %s", v.Name)
	}
}

// makeVolume makes a directory of root's, which any fsGroup may write to.
func (b *box) makeVolume(dir string, mode fs.FileMode) error {
	group := b.run.Spec.SecurityContext.FSGroup
	if group != 0 {
		mode |= 0o070 | fs.ModeSetgid
	}
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chown(dir, 0, group), os.Chmod(dir, mode))
}

func (b *box) project(sources []projection) (files map[string][]byte, err error) {
	a, p, namespace := b.run.kubelet.api, b.run.pod, "/api/v1/namespaces/"+b.run.Metadata.Namespace
	files = map[string][]byte{}
	for _, source := range sources {
		if from := source.ConfigMap; from != nil {
			var configMap struct{ Data map[string]string }
			err = errors.Join(err, a.get(namespace+"/configmaps/"+from.Name, &configMap))
			for _, item := range from.Items {
				files[item.Path] = []byte(configMap.Data[item.Key])
			}
		}
		if token := source.ServiceAccountToken; token != nil {
			spec := object{"boundObjectRef": object{"apiVersion": "v1", "kind": "Pod", "name": p.Metadata.Name, "uid": p.Metadata.UID}}
			if token.Audience != "" {
				spec["audiences"] = []string{token.Audience}
			}
			var request struct{ Status struct{ Token string } }
			err = errors.Join(err, a.call(http.MethodPost, namespace+"/serviceaccounts/"+p.Spec.ServiceAccountName+"/token", object{"spec": spec}, &request))
			files[token.Path] = []byte(request.Status.Token)
		}
	}
	return files, err
}

// fileVolume lays files out as a kubelet does. Each is a link through "..data", which changes at one instant.
type fileVolume struct {
	read  func() (map[string][]byte, error)
	dir   string
	mode  fs.FileMode
	group int
	data  map[string][]byte
}

func (v *fileVolume) refresh() error {
	data, err := v.read()
	if err != nil || reflect.DeepEqual(data, v.data) {
		return err
	}
	version := filepath.Join(v.dir, ".."+rand.Text())
	err = os.MkdirAll(version, 0o755)
	for name, content := range data {
		file := filepath.Join(version, name)
		err = errors.Join(err, os.WriteFile(file, content, v.mode), os.Chown(file, 0, v.group))
		if _, known := v.data[name]; !known {
			err = errors.Join(err, os.Symlink(filepath.Join("..data", name), filepath.Join(v.dir, name)))
		}
	}
	v.data = data
	return errors.Join(err, os.Symlink(filepath.Base(version), v.dir+"/..next"), os.Rename(v.dir+"/..next", v.dir+"/..data"))
}
