package router

import (
	"context"

	"trestle/proto/clusterpb"
)

// Logging returns an account's Logging property as it is now, or nil if that was never set. The caller must not change it.
func (r *Router) Logging(ctx context.Context, account string) (*clusterpb.ServiceProperties_Logging, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	found, err := r.Account(ctx, account)
	return found.GetProperties().GetLogging(), err
}

// SetLogging sets the property's switches. It keeps the rest, which has no effect and is only for Azure's tools to read back.
func (r *Router) SetLogging(ctx context.Context, account string, reads, writes, deletes bool) error {
	old, err := r.Logging(ctx, account)
	if err != nil {
		return err
	}
	return r.SetServiceProperties(ctx, account, &clusterpb.ServiceProperties{Logging: &clusterpb.ServiceProperties_Logging{
		Version: old.GetVersion(), RetentionDays: old.GetRetentionDays(), Read: reads, Write: writes, Delete: deletes,
	}})
}
