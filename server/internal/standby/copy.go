package standby

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// A copy needs no one moment. It reads each range as that is at the time, and then takes the journal from before the first
// read to after the last. Each change there has the entity's whole value, so it doesn't matter which the copy had met.
//
// A copy goes to tables of its own. Until it is whole, the standby serves what it had before, and can be promoted with that.

// beginCopy gives up any copy that was under way.
func (s *session) beginCopy(ctx context.Context) error {
	var begun *clusterpb.BeginCopyResponse
	err := s.call(ctx, unary(clusterpb.LinkServiceClient.BeginCopy, &clusterpb.BeginCopyRequest{Caller: s.caller(), Term: s.site.Term}, &begun))
	if err == nil {
		_, err = s.readSchema(ctx, &clusterpb.Caller{Cluster: s.ClusterID(), Pin: begun.Pin})
	}
	if err != nil {
		return err
	}
	s.Logger.Info("the standby has begun to copy its primary", "primary", s.site.Credential.Primary)
	err = s.update(ctx, func(site *clusterpb.Site) {
		site.Position, site.Demotion, site.Copy = begun.Position, 0, &clusterpb.Site_Copy{Next: keys.AllEntities().Start}
	}, discardIncoming(s.Router.Catalog())...)
	if err != nil {
		return err
	}
	s.tables, s.digest, s.renewedAt = nil, nil, time.Time{}
	changes, err := s.mirror(ctx, s.schema)
	if err == nil {
		// Until the pin is recorded, a new session begins again.
		err = s.update(ctx, func(site *clusterpb.Site) { site.Pin = begun.Pin }, changes...)
	}
	if err != nil {
		return err
	}
	return s.configure(ctx)
}

// uncopied returns the primary's keys that a copy has yet to read.
func (s *session) uncopied() keys.Span {
	if s.site.Copy == nil {
		return keys.Span{}
	}
	return keys.Span{Start: s.site.Copy.Next, End: keys.AllEntities().End}
}

// copyRange goes on with the copy, as far as one of the primary's ranges holds it.
func (s *session) copyRange(ctx context.Context, node clusterpb.LinkServiceClient) error {
	sources, req := make(map[uint64]keys.Table), &clusterpb.ReadSpanRequest{Keys: s.uncopied().Proto()}
	for id, table := range s.tables {
		layout := proto.CloneOf(table.Layout)
		layout.Id = id
		sources[id], req.Tables = keys.TableOf(layout), append(req.Tables, layout)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := node.CopySpan(ctx, &clusterpb.CopySpanRequest{Caller: s.caller(), Span: req})
	if err != nil {
		return err
	}
	var rows []*clusterpb.JournalChange
	var end []byte
	for size := 0; ; {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return s.saveCopied(ctx, rows, end)
		} else if err != nil {
			return err
		}
		if chunk.Header != nil {
			end = chunk.Header.End
		}
		for _, run := range chunk.Runs {
			err := entity.EachRow(run.Rows, func(row entity.Row) error {
				change := &clusterpb.JournalChange{Key: sources[run.TableId].Key(row.Position), Value: row.Value}
				rows, size = append(rows, change), size+sizeOf(change)
				return nil
			})
			if err != nil {
				return fmt.Errorf("an entity of the primary's table %q cannot be copied: %w", s.tables[run.TableId].Name, err)
			}
		}
		// The Decisions come first, so they are stored before the copy moves past their keys.
		if err = s.write(ctx, chunk.Decisions); err == nil && size >= stepBytes {
			err = s.saveCopied(ctx, rows, keys.Successor(rows[len(rows)-1].Key))
			rows, size = nil, 0
		}
		// A range may take long, and meanwhile the primary should know that the standby is at work.
		if err == nil && s.renewalIsDue() {
			err = s.renew(ctx, node)
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) saveCopied(ctx context.Context, rows []*clusterpb.JournalChange, next []byte) error {
	if err := s.write(ctx, rows); err != nil {
		return err
	}
	return s.update(ctx, func(site *clusterpb.Site) {
		site.Copy.Next, site.Copy.Entities, site.Problem = next, site.Copy.Entities+int64(len(rows)), ""
	})
}

// finishCopy follows a run that ends after the copy's last read.
func (s *session) finishCopy(ctx context.Context, schema *clusterpb.Schema) error {
	err := s.update(ctx, func(site *clusterpb.Site) {
		site.Copy, site.Synced, site.Demotion, site.Foreign = nil, site.Position, schema.Demotion, false
	}, s.publish(schema.Accounts)...)
	if err == nil {
		s.renewedAt = time.Time{}
		s.Logger.Info("the standby's copy is whole", "moment", entity.Ticks(s.site.Synced))
	}
	return err
}
