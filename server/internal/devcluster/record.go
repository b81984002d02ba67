package devcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	"trestle/server"
)

// Record lets a user's other commands manage that user's running development cluster with no flags.
type Record struct {
	// Nodes names each node as HOST:PORT, by its --port.
	Nodes  []string `json:"nodes"`
	Secret string   `json:"clusterSecret"`
}

// Find returns the record of this user's cluster on a port, or an error that wraps fs.ErrNotExist.
// A run that was killed leaves its record behind, so the nodes may not answer.
func Find(port int) (Record, error) {
	path, err := recordPath(port)
	if err != nil {
		return Record{}, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return Record{}, err
	}
	var r Record
	if err := json.Unmarshal(content, &r); err != nil {
		return Record{}, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

// FindNode is Find for the cluster that has a node at HOST:PORT, which need not be its first. HOST must be loopback.
func FindNode(node string) (Record, error) {
	host, portText, _ := net.SplitHostPort(node) // An error leaves both empty.
	addr, _ := netip.ParseAddr(host)
	port, err := strconv.Atoi(portText)
	if err != nil || host != "localhost" && !addr.IsLoopback() {
		return Record{}, fs.ErrNotExist
	}
	for first := port; first > port-MaxNodes*server.PortStep; first -= server.PortStep {
		r, err := Find(first)
		if err == nil && len(r.Nodes) > (port-first)/server.PortStep || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
	}
	return Record{}, fs.ErrNotExist
}

func recordPath(port int) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "trestle", fmt.Sprintf("dev-%d.json", port)), err
}

func (r Record) publish(port int) (remove func(), err error) {
	path, err := recordPath(port)
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(r)
	if err == nil {
		err = writePrivate(path, content)
	}
	return func() { _ = os.Remove(path) }, err
}

// writePrivate replaces a file in one step, with one that only its owner can read.
func writePrivate(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
