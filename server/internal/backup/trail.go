package backup

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// Trail is the audit trail, or the records of it that differ from the parent's.
type Trail struct {
	// Each part is a clusterpb.AuditRecords.
	Parts []File `json:"parts"`
	// Retention is in ticks, or 0 for the default.
	Retention int64 `json:"retention,omitempty"`
}

// saveTrail puts a hash of each record in the index, since a record may come long after its time, and may then change.
func (t *taking) saveTrail(ctx context.Context, m *Manifest) error {
	b := t.newPartBuffer(keys.AllAuditRecords())
	for req := new(clusterpb.ReadTrailRequest); ; {
		resp, err := ask(ctx, t.cluster, clusterpb.BackupServiceClient.ReadTrail, req)
		if err != nil {
			return err
		}
		for _, record := range resp.Page.Records {
			if err := b.addRecord(record); err != nil {
				return err
			}
		}
		req.From = resp.Page.Next
		isLast := len(req.From) == 0
		if len(b.content) >= t.partBytes() || isLast && len(b.content) > 0 {
			part, err := b.put(ctx)
			if m.Trail.Parts = append(m.Trail.Parts, part); err != nil {
				return err
			}
		}
		if isLast {
			m.Index = append(m.Index, b.index...)
			return nil
		}
	}
}

func (b *partBuffer) addRecord(record *clusterpb.AuditRecord) error {
	// Lists of one record make a longer list when they are joined.
	encoded, err := (&clusterpb.AuditRecords{Records: []*clusterpb.AuditRecord{record}}).MarshalVT()
	if err != nil {
		return err
	}
	key, hash := keys.AuditRecord(record.Time, record.Id), binary.BigEndian.AppendUint64(nil, xxhash.Sum64(encoded))
	// What the cluster has swept stays in the chain. A cluster that is restored sweeps it too.
	err = b.before.until(key, func(_, _ []byte) error { return nil })
	if saved, _ := b.before.take(key); !bytes.Equal(saved, hash) {
		b.content, b.pairs = append(b.content, encoded...), appendPair(b.pairs, key, hash)
	}
	return err
}

// eachAuditPart visits the records of the whole chain.
func (b *Backup) eachAuditPart(ctx context.Context, visit func([]*clusterpb.AuditRecord) error) error {
	for _, link := range b.chain() {
		err := inOrder(ctx, link.Trail.Parts, link.readAuditPart, func(_ int, part *clusterpb.AuditRecords) error { return visit(part.Records) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Backup) readAuditPart(ctx context.Context, file File) (*clusterpb.AuditRecords, error) {
	content, err := b.read(ctx, file)
	if err == nil {
		content, err = unpack(file.Name, content, b.identities)
	}
	part := new(clusterpb.AuditRecords)
	if err == nil && proto.Unmarshal(content, part) != nil {
		err = damaged("%s does not hold audit records", file.Name)
	}
	return part, err
}

func (b *Backup) checkTrail(ctx context.Context) error {
	return b.eachAuditPart(ctx, func([]*clusterpb.AuditRecord) error { return nil })
}

func (b *Backup) restoreTrail(ctx context.Context, cluster *Cluster, progress *Progress) error {
	if b.replay != nil {
		progress.noticef("The audit trail is restored only up to about %s, since --follow stores it with each backup.", b.Finished.UTC().Format(time.RFC3339))
	}
	return b.eachAuditPart(ctx, func(records []*clusterpb.AuditRecord) error {
		for some := range slices.Chunk(records, audit.RecordsPerCommand) {
			req := &clusterpb.RestoreTrailRequest{Records: some, Retention: b.Trail.Retention}
			if _, err := ask(ctx, cluster, clusterpb.BackupServiceClient.RestoreTrail, req); err != nil {
				return fmt.Errorf("the audit trail: %w", err)
			}
		}
		return nil
	})
}
