package server

import (
	"testing"

	"trestle/partition/encryption"
	"trestle/server/internal/datadir"
	"trestle/test/must"
)

func TestACopyNeedsItsKeysWhileItIsBeingSetAside(t *testing.T) {
	n := &Node{dir: datadir.InMemory()}
	n.measureSetAside()
	must.Get(n.setAsideReplica(1, func(string) error {
		must.Equal(t, *n.setAsideKeys.Load(), []string{encryption.Plain})
		return nil
	}))
}
