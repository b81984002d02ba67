package inprocess

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/janitor"
	"trestle/test/must"
)

func (c *cluster) results(table string) (results []string) {
	for _, r := range must.Get(c.router.ReadAudit(c.t.Context(), &clusterpb.AuditQuery{Table: table})).Records {
		results = append(results, r.Action+" "+r.Result)
	}
	return results
}

func TestAChangeHasItsRecordEvenIfItsRouterNeverHears(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	for table, applied := range map[string]bool{"applied": true, "lost": false} {
		ctx, giveUp := context.WithCancel(t.Context())
		c.setIntercept(func(req *clusterpb.CallRequest, send func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
			if req.GetCommand().GetCreateTable() == nil {
				return send()
			}
			if applied {
				_, _ = send()
			}
			giveUp()
			return nil, errors.New("the connection broke")
		})
		if err := c.router.CreateTable(ctx, account, table); !errcode.Is(err, errcode.OperationTimedOut) {
			t.Fatal(err)
		}
	}
	must.Equal(t, c.results("applied"), []string{"create_table ok"})
	must.Equal(t, c.results("lost"), []string{"create_table unknown"})
}

func TestABulkDeleteWaitsForItsRecord(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	ctx, giveUp := context.WithCancel(t.Context())
	var seen []string
	c.setIntercept(func(req *clusterpb.CallRequest, send func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		switch cmd := req.GetCommand(); {
		case cmd.GetClear() != nil:
			seen = c.results(tableName)
		case cmd.GetAddAudit() != nil && ctx.Err() == nil:
			giveUp()
			return nil, errors.New("the connection broke")
		}
		return send()
	})
	if err := c.router.DeletePartition(ctx, account, tableName, "p"); !errcode.Is(err, errcode.ServerBusy) || seen != nil {
		t.Fatalf("with no record it got %v, having seen %v", err, seen)
	}
	must.OK(t, c.router.DeletePartition(t.Context(), account, tableName, "p"))
	must.Equal(t, seen[1:], []string{"delete_partition ServerBusy", "delete_partition begun"})
	must.Equal(t, c.results(tableName)[2:], []string{"delete_partition ok"})
}

func TestRecordsAreSweptOnceTheirTimeIsUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	between := entity.TicksOf(time.Now())
	const keep = entity.Ticks(48 * time.Hour / entity.Tick)
	must.OK(t, must.ErrorOf(c.router.ChangeCatalog(t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_SetAuditRetention{SetAuditRetention: int64(keep)}})))

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var sweeps atomic.Int32
	now := func(ctx context.Context) (entity.Ticks, error) { sweeps.Add(1); return between + keep, ctx.Err() }
	running.Go(func() { janitor.SweepAudit(ctx, c.router, time.Millisecond, func() bool { return true }, now) })
	must.Await(t, "a whole sweep", func() bool { return sweeps.Load() > 1 })
	must.Equal(t, c.results(""), []string{"set_audit_retention ok"})
}

func TestABulkDeleteWaitsForARecordThatTheCatalogRefuses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.setIntercept(func(req *clusterpb.CallRequest, send func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if add := req.GetCommand().GetAddAudit(); add != nil {
			add.Records[0].Request = "\xff"
		}
		return send()
	})
	if err := c.router.DeletePartition(t.Context(), account, tableName, "p"); !errcode.Is(err, errcode.ServerBusy) {
		t.Fatalf("with no record it got %v", err)
	}
}

func TestATruncationIsLoggedInAClusterOfVersion3(t *testing.T) {
	t.Parallel()
	c := newClusterOfVersion(t, clusterpb.ThirdVersion, 1, 1, partition.Config{})
	var log bytes.Buffer
	logging := router.New(router.Config{Cluster: c, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	must.OK(t, logging.TruncateTable(t.Context(), account, tableName))
	logging.Close()
	must.Contain(t, log.String(), "action=truncate_table result=ok")
}
