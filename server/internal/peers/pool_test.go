package peers

import (
	"testing"

	"trestle/server/secret"
	"trestle/test/must"
)

func TestOnlyUnknownAndUnusedNodesArePruned(t *testing.T) {
	secrets := must.Get(secret.Parse(secret.Generate()))
	p := NewPool(Config{Secrets: secrets, Resolve: func(node string) (string, bool) { return "", node == "known" }})
	defer func() { _ = p.Close() }()
	kept := map[string]bool{"known": true, "called": true, "gone": false}
	for node := range kept {
		conn := must.Get(p.Conn(node, RequestLane))
		if p.link(node); node == "called" {
			conn.Connect()
		}
	}
	p.Prune()
	for node, want := range kept {
		if _, linked := p.links.Load(node); linked != want || (p.conns[connKey{node, RequestLane}] != nil) != want {
			t.Errorf("%s: want it kept: %v", node, want)
		}
	}
}
