package router

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// PastRestore asks for a new table that has what another had at a time.
type PastRestore struct {
	From, To string
	At       entity.Ticks
	// Filter, if set, chooses the entities.
	Filter string
	// Token is the one that the part before returned, if any.
	Token Token
}

const (
	restorePartTime = 2 * time.Second
	// A request to a range holds no more than this, but for one entity.
	restoreWriteBytes = 1 << 20
	// These begin the parts of what stands for a backup's name in the new table's Origin.
	originTime, originFilter = "history at ", ", filter "
)

// RestoredMoment returns the time that RestorePast was given for a table, and whether it had a filter.
// The time is 0 for any other table.
func RestoredMoment(table *clusterpb.Table) (at entity.Ticks, filtered bool) {
	text, hash, _ := strings.Cut(strings.TrimPrefix(table.Origin.GetBackup(), originTime), originFilter)
	if at, valid := entity.ParseTicks(text); valid && hash != "" {
		return at, hash != hashOfFilter("")
	}
	return 0, false
}

func hashOfFilter(filter string) string {
	return strconv.FormatUint(xxhash.Sum64String(filter), 16)
}

// RestorePast does a part of a restore, and returns how many entities that was. After the last part the token is zero, and
// the new table is open to clients. Each part is safe to repeat, and an unfinished restore can begin again.
//
// The entities keep their ETags, and the table its indexes and history. It has no expiry, which would soon delete them again.
func (r *Router) RestorePast(ctx context.Context, account string, req PastRestore) (restored int, next Token, err error) {
	q := Query{Filter: req.Filter, AsOf: &req.At, Token: req.Token}
	var target *clusterpb.Table
	for began := time.Now(); target == nil || q.Token != (Token{}) && time.Since(began) < restorePartTime; {
		// Nothing is made unless the past can be read.
		page, err := r.Query(ctx, account, req.From, q)
		if err == nil && target == nil {
			target, err = r.startPastRestore(ctx, account, req)
		}
		// The target is finished if this repeats the last part, whose answer was lost.
		if err == nil && target.Restoring != nil {
			err = r.restoreEntities(ctx, target, page.Entities)
		}
		if err != nil {
			return 0, Token{}, err
		}
		restored, q.Token = restored+len(page.Entities), page.Next
	}
	if q.Token == (Token{}) {
		err = r.AdvanceRestore(ctx, &clusterpb.AdvanceRestore{Table: &clusterpb.TableName{Account: account, Name: req.To}, TableId: target.Layout.Id, Finish: true})
	}
	return restored, q.Token, err
}

func (r *Router) startPastRestore(ctx context.Context, account string, req PastRestore) (*clusterpb.Table, error) {
	source, err := r.Table(ctx, account, req.From)
	if err != nil {
		return nil, err
	}
	origin := &clusterpb.Origin{Backup: originTime + req.At.String() + originFilter + hashOfFilter(req.Filter), TableId: source.Feed()}
	// A table that began again here would lack the earlier parts.
	if req.Token != (Token{}) {
		if target := r.catalog.Table(account, req.To); target != nil && !target.Deleting && proto.Equal(target.Origin, origin) {
			return target, nil
		}
		return nil, errcode.RestoreEnded(req.To)
	}
	layout, settings := proto.CloneOf(source.Layout), source.GetSettings()
	layout.Epoch = 0
	// The origin does not name the table that is read, and its hash would give away a filter's values to whoever guesses them.
	event := audit.Event{Action: "start_restore", Account: account, Table: req.From, NewTable: req.To, Detail: "as of " + req.At.String()}
	return r.startRestore(ctx, &clusterpb.Table{
		Account: account, Name: req.To, Layout: layout, Origin: origin,
		Settings: &clusterpb.TableSettings{Version: settings.GetVersion(), Indexes: settings.GetIndexes(), History: settings.GetHistory()},
	}, event)
}

func (r *Router) restoreEntities(ctx context.Context, table *clusterpb.Table, entities []entity.Entity) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	for len(entities) > 0 {
		var ops []*clusterpb.Write_Op
		for size := 0; len(entities) > 0 && size < restoreWriteBytes; entities = entities[1:] {
			e := &entities[0]
			op := restoreOp(table, keys.Position(e.PartitionKey, e.RowKey), entity.EncodeProperties(e.Properties), e.Timestamp)
			ops, size = append(ops, op), size+op.SizeVT()
		}
		if err := r.writeAcross(ctx, table, 0, ops); err != nil {
			return err
		}
	}
	return nil
}
