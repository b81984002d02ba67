package tablecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"trestle/client"
	"trestle/server/internal/restclient"
)

// settings are what a table of the target is to be given, beyond what Azure's protocol can say. They go over gRPC.
type settings struct {
	// options are for a table that is to be made.
	options client.TableOptions
	indexes []string
	// expiry is zero if the target's rule is to stay.
	expiry client.Expiry
	// hasTimeToLive is about the rule that the target will then have.
	hasTimeToLive bool
}

// trestles has a gRPC client for each side, or none unless both sides are Trestle.
type trestles struct {
	mu      sync.Mutex
	known   bool
	clients [2]*client.Client
}

func (t *trestles) close() {
	for i, c := range t.clients {
		if c != nil {
			_ = c.Close() // No call is under way.
			t.clients[i] = nil
		}
	}
}

const (
	settingsLeftOut = "Options, indexes and expiry are left out"
	// grpcTimeout bounds the wait to learn whether a side's gRPC port can be reached.
	grpcTimeout = 10 * time.Second
)

// connect finds out, once, whether settings can be copied.
func (j *Job) connect(ctx context.Context, t table) (ok bool, err error) {
	both := &j.trestles
	both.mu.Lock()
	defer both.mu.Unlock()
	if !both.known && !j.options.NoSettings {
		if ok, err = j.dialBoth(ctx, t); !ok {
			both.close()
		}
		both.known = err == nil
	}
	return both.clients[targetSide] != nil, err
}

func (j *Job) dialBoth(ctx context.Context, t table) (bool, error) {
	const noEntity = "PartitionKey eq '' and RowKey eq '' and startswith(RowKey,'x')"
	if is, err := j.source.isTrestle(ctx, queryRequest(t.source, url.Values{"$filter": {noEntity}})); !is {
		return false, err
	}
	if !j.target.hasKey() {
		j.notify("%s: they need the target's account key.", settingsLeftOut)
		return false, nil
	}
	noTable := restclient.Request{Method: http.MethodGet, Path: "/Tables", Query: url.Values{"$filter": {"startswith(TableName,'0')"}}}
	if is, err := j.target.isTrestle(ctx, noTable); err != nil {
		return false, err
	} else if !is {
		j.notify("%s: the target is not Trestle.", settingsLeftOut)
		return false, nil
	}
	for side, s := range j.sides() {
		err := s.checkGRPC(ctx, t.on(side))
		if err == nil {
			j.trestles.clients[side], err = s.dial(s.retryTime)
		}
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		} else if err != nil {
			j.notify("%s: they need gRPC, which a GrpcEndpoint in the %s's connection string can locate (%s).", settingsLeftOut, s.role, restclient.Redact(err.Error()))
			return false, nil
		}
	}
	return true, nil
}

// isTrestle sends a query with a function that Azure's protocol lacks. No other service is then called on a port that it wasn't given.
func (s *service) isTrestle(ctx context.Context, probe restclient.Request) (bool, error) {
	if s.account.GrpcEndpoint != "" {
		return true, nil
	}
	a, err := s.try(ctx, probe)
	// Such a filter may well make another service fail every time.
	if err != nil && a.Status != http.StatusInternalServerError && s.isTransient(err) {
		_, err = s.do(ctx, probe)
	}
	if errors.As(err, new(*restclient.RefusalError)) {
		return false, nil
	}
	return err == nil, err
}

func (s *service) dial(retryTime time.Duration) (*client.Client, error) {
	options := []client.Option{client.WithRetryTime(retryTime)}
	if s.tls != nil && strings.HasPrefix(cmp.Or(s.account.GrpcEndpoint, s.account.TableEndpoint), "https:") {
		options = append(options, client.WithTLS(s.tls))
	}
	connection := s.account.ConnectionString()
	if !s.hasKey() {
		connection += ";AccountName=" + s.account.Name
	}
	return client.New(connection, options...)
}

// checkGRPC tries once, since a load balancer may well pass on only REST.
func (s *service) checkGRPC(ctx context.Context, table string) error {
	c, err := s.dial(0)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, grpcTimeout)
	defer cancel()
	if _, err = c.Table(table).Describe(ctx); errors.Is(err, client.ErrTableNotFound) {
		return nil
	}
	return err
}

// planSettings adds to what the target has. It drops no index or rule, and sets no rule that would delete anything now.
func (j *Job) planSettings(ctx context.Context, p plan) (s settings, err error) {
	if ok, err := j.connect(ctx, p.table); !ok {
		return s, err
	}
	source, err := j.trestles.clients[sourceSide].Table(p.table.source).Describe(ctx)
	if err != nil {
		return s, fmt.Errorf("read the source's settings, which --no-settings avoids: %w", err)
	}
	table, target := j.trestles.clients[targetSide].Table(p.table.target), client.Description{}
	if p.create {
		s.options = source.TableOptions
	} else if target, err = table.Describe(ctx); err != nil {
		return s, fmt.Errorf("read the target's settings, which --no-settings avoids: %w", err)
	} else if describeOptions(source.TableOptions) != describeOptions(target.TableOptions) {
		j.notifyOnce("%s: the target's table keeps the options that it was made with (%s), which are not the source's (%s).",
			p.table, describeOptions(target.TableOptions), describeOptions(source.TableOptions))
	}
	for _, index := range source.Indexes {
		if !slices.ContainsFunc(target.Indexes, func(other client.Index) bool { return other.Property == index.Property }) {
			s.indexes = append(s.indexes, index.Property)
		}
	}
	if s.expiry, err = j.planExpiry(ctx, p, source.Expiry, target.Expiry); err != nil {
		return s, err
	}
	s.hasTimeToLive = cmp.Or(s.expiry, target.Expiry).TimeToLive > 0
	if s.expiry.TimeToLive > 0 {
		j.notifyOnce("%s: each entity's time to live starts again when it is copied.", p.table)
	}
	return s, nil
}

func (j *Job) planExpiry(ctx context.Context, p plan, source, target client.Expiry) (none client.Expiry, err error) {
	switch {
	case source == target:
		return none, nil
	case source == none, target != none && !j.options.Overwrite:
		j.notifyOnce("%s: the target's table keeps its own expiry, which is not the source's.", p.table)
		return none, nil
	case p.empty:
		return source, nil
	}
	count, err := j.trestles.clients[targetSide].Table(p.table.target).CountExpiring(ctx, source)
	if err != nil {
		return none, fmt.Errorf("count what the source's expiry would delete: %w", err)
	}
	if count > 0 {
		j.notifyOnce(`%s: the source's expiry is left out, as it would delete some of the target's entities at once. "trestle table set" sets it.`, p.table)
		return none, nil
	}
	return source, nil
}

const defaultSlots = 16

func describeOptions(o client.TableOptions) string {
	text := fmt.Sprint("--slots ", cmp.Or(o.Slots, defaultSlots))
	if o.ExtendedTypes {
		text += " --extended-types"
	}
	if o.IgnorePropertyCase {
		text += " --ignore-property-case"
	}
	return text
}

// makeTable creates the target's table if need be, and gives it its settings. It is safe to repeat.
func (j *Job) makeTable(ctx context.Context, p plan) error {
	target, s := j.trestles.clients[targetSide], p.settings
	if target == nil {
		if !p.create {
			return nil
		}
		return j.target.createTable(ctx, p.table.target)
	}
	if p.create {
		if err := target.CreateTableWith(ctx, p.table.target, s.options); err != nil && !errors.Is(err, client.ErrTableExists) {
			return fmt.Errorf("create it: %w", err)
		}
	}
	table := target.Table(p.table.target)
	for _, index := range s.indexes {
		if err := table.CreateIndex(ctx, index, nil); err != nil && !errors.Is(err, client.ErrIndexExists) {
			return fmt.Errorf("create the index on %s, which --no-settings avoids: %w", index, err)
		}
		j.notify("%s: created the index on %s.", p.table, index)
	}
	if s.expiry != (client.Expiry{}) {
		if err := table.SetExpiry(ctx, s.expiry); err != nil {
			return fmt.Errorf("set its expiry, which --no-settings avoids: %w", err)
		}
		j.notify("%s: set the source's expiry.", p.table)
	}
	return nil
}
