package server

import "trestle/server/internal/oidc"

// OIDC says whose bearer tokens a node takes.
type OIDC = oidc.Config

// trustIssuer doesn't wait for the issuer, so a node starts while that is down.
func (n *Node) trustIssuer() error {
	if !n.cfg.OIDC.IsSet() {
		return nil
	}
	if err := n.cfg.OIDC.Check(); err != nil {
		return err
	}
	verifier := oidc.New(n.cfg.OIDC, n.dir, n.metrics, n.cfg.Logger)
	n.auth.Trust(verifier, n.router)
	n.background.Go(func() { verifier.Run(n.ctx) })
	return nil
}
