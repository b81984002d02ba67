//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
)

// secretVolume lays a Secret out as a kubelet does. Each file is a link through "..data", which changes at one instant.
type secretVolume struct {
	api       *api
	path, dir string
	data      map[string][]byte
}

func (v *secretVolume) refresh() error {
	var s secret
	if err := v.api.get(v.path, &s); err != nil || reflect.DeepEqual(s.Data, v.data) {
		return err
	}
	version, err := os.MkdirTemp(v.dir, "..version")
	if err != nil {
		return err
	}
	for name, content := range s.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(version, name), content, 0o440))
		if _, known := v.data[name]; !known {
			err = errors.Join(err, os.Symlink(filepath.Join("..data", name), filepath.Join(v.dir, name)))
		}
	}
	v.data = s.Data
	return errors.Join(err, os.Symlink(filepath.Base(version), v.dir+"/..next"), os.Rename(v.dir+"/..next", v.dir+"/..data"))
}
