package router

import (
	"context"
	"regexp"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// SaveConsumer keeps a reader's cursor under a name.
func (r *Router) SaveConsumer(ctx context.Context, account, table, name, cursorText string) error {
	c, err := parseCursor(cursorText)
	if err != nil {
		return err
	}
	t, err := r.Table(ctx, account, table)
	if err != nil {
		return err
	}
	if err := c.checkTable(t); err != nil {
		return err
	}
	return r.saveConsumer(ctx, account, table, &clusterpb.Consumer{Name: name, Cursor: cursorText, Time: int64(c.through())})
}

// DeleteConsumer forgets one. The table's record lists them.
func (r *Router) DeleteConsumer(ctx context.Context, account, table, name string) error {
	if err := entity.CheckTableName(table); err != nil {
		return err
	}
	return r.saveConsumer(ctx, account, table, &clusterpb.Consumer{Name: name})
}

// ConsumerLag returns the age of a consumer's saved cursor.
func ConsumerLag(consumer *clusterpb.Consumer) time.Duration {
	return max(0, time.Since(entity.Ticks(consumer.Time).Time()))
}

var consumerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func (r *Router) saveConsumer(ctx context.Context, account, table string, consumer *clusterpb.Consumer) error {
	if !consumerName.MatchString(consumer.Name) {
		return errcode.New(errcode.InvalidInput, "A consumer's name must be 1 to 63 ASCII letters, digits, dots, hyphens and underscores, and start with a letter or a digit, not %.80q.", consumer.Name)
	}
	save := &clusterpb.SaveConsumer{Table: &clusterpb.TableName{Account: account, Name: table}, Consumer: consumer}
	_, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SaveConsumer{SaveConsumer: save}})
	return err
}
