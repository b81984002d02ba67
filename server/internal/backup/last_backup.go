package backup

import (
	"context"
	"fmt"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// RecordBackup tells the cluster, for its metric and its status, that it can be restored as it was at a moment.
// Every kind of backup calls it once its files are durable, and verified if that was asked for. Each call changes the
// catalog, so a follower leaves some seconds between them. An error takes nothing from the backup, and deserves only a notice.
//
// It does nothing in a cluster of version 3, which has no place for the time.
func (c *Cluster) RecordBackup(ctx context.Context, moment time.Time) error {
	if c.version.Load() < clusterpb.FourthVersion {
		return nil
	}
	if _, err := ask(ctx, c, clusterpb.BackupServiceClient.RecordBackup, &clusterpb.RecordBackupRequest{Moment: int64(entity.TicksOf(moment))}); err != nil {
		return fmt.Errorf("the backup is good, but the cluster has not recorded its time: %w", err)
	}
	return nil
}
