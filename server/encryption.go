package server

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/encryption"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/datadir"
)

// Polling sees every way of replacing a file, Kubernetes' swap of a symbolic link among them.
const keyFileInterval = 500 * time.Millisecond

// decryptDir comes before any look at the stores, so that a wrong key is never taken for damage.
func (n *Node) decryptDir() error {
	if n.cfg.DataDir == "" || n.cfg.RouterOnly {
		return nil
	}
	keys, err := datadir.ReadKeys(n.cfg.EncryptionKeyFile, n.cfg.DataDir)
	if err == nil {
		err = n.dir.Decrypt(keys)
	}
	if err != nil || keys == nil {
		return err
	}
	n.logKeys(keys)
	if info, err := os.Stat(n.cfg.EncryptionKeyFile); err == nil && info.Mode()&0o004 != 0 && runtime.GOOS != "windows" {
		n.cfg.Logger.Warn("every user can read the encryption key file", "file", n.cfg.EncryptionKeyFile)
	}
	return nil
}

func (n *Node) logKeys(keys *encryption.Keys) {
	n.cfg.Logger.Info("loaded the encryption keys", "first", keys.First(), "others", keys.IDs()[1:])
}

// watchEncryption follows the key file, and has metrics show how far the node's files have.
func (n *Node) watchEncryption() error {
	gauge := func(name, help string, read func(*clusterpb.Encryption) float64) {
		promauto.With(n.metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return read(n.reportEncryption()) })
	}
	oneIf := map[bool]float64{true: 1}
	gauge("trestle_encrypted", "1 while all data in the node's directory is encrypted with the first key of its key file.",
		func(e *clusterpb.Encryption) float64 { return oneIf[e.Done() && e.Key != encryption.Plain] })
	gauge("trestle_encryption_pending_bytes", "Size of the files that the node has yet to rewrite under that key.",
		func(e *clusterpb.Encryption) float64 { return float64(e.GetPendingBytes()) })
	gauge("trestle_encryption_key_file_refused", "1 while the key file is one with which the node could not start again.",
		func(e *clusterpb.Encryption) float64 { return oneIf[e.GetProblem() != ""] })
	if disk := encryption.Of(n.dir.FS()); disk != nil {
		n.background.Go(func() { n.followKeyFile(disk) })
	}
	return nil
}

func (n *Node) followKeyFile(disk *encryption.FS) {
	for last := ""; wait.Pause(n.ctx, keyFileInterval); {
		problem := ""
		if err := n.reloadKeys(disk); err != nil {
			problem = err.Error()
		}
		// A file that is being written may be wrong once.
		switch problem {
		case "":
			n.keyProblem.Store(nil)
		case last:
			if told := n.keyProblem.Swap(&problem); told == nil || *told != problem {
				n.cfg.Logger.Warn("the last encryption keys stay in use, but the node could not start again", "error", problem)
			}
		}
		last = problem
	}
}

func (n *Node) reloadKeys(disk *encryption.FS) error {
	keys, err := datadir.ReadKeys(n.cfg.EncryptionKeyFile)
	if err != nil {
		return err
	}
	last := disk.State().Keys
	if err = disk.Use(keys); disk.State().Keys != last {
		n.logKeys(keys)
	}
	if _, missing := errors.AsType[*encryption.KeyError](err); missing {
		return fmt.Errorf("the data directory %w", err)
	}
	return err
}

// reportEncryption returns nil if the node has no key file. It doesn't touch the disk.
func (n *Node) reportEncryption() *clusterpb.Encryption {
	state := encryption.Of(n.dir.FS()).State()
	if state.Keys == nil {
		return nil
	}
	others := func(ids []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == state.Keys.First() })
	}
	report := &clusterpb.Encryption{
		Key: state.Keys.First(), OtherKeys: others(state.Keys.IDs()), NeededKeys: others(n.activityFile.AddKeys(state.Needed)),
		SetAsideKeys: others(*n.setAsideKeys.Load()), PendingBytes: uint64(max(0, n.replicas.StaleBytes())),
	}
	if problem := n.keyProblem.Load(); problem != nil {
		report.Problem = *problem
	}
	return report
}
