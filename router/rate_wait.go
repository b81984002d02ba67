package router

import (
	"context"

	"trestle/partition/rounds"
)

// AwaitRate counts one more page of an admitted request against the account's rate limit, and waits until that allows it.
func (r *Router) AwaitRate(ctx context.Context, account string) error {
	for {
		if err := r.checkRate(account); err == nil || !rounds.Pause(ctx, maxPause) {
			return err
		}
	}
}
