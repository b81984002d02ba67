package router

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/wait"
	"trestle/router/internal/ranges"
)

// MaxTokenBytes is the length of the longest token that a transaction may have.
const MaxTokenBytes = 128

// Transaction is operations on different entities of one account, which all happen or none.
type Transaction struct {
	// Tables has the name of each operation's table.
	Tables []string
	Ops    []entity.Op
	// Token, if set, gives every try of the transaction the outcome of the first, for clusterpb.DecisionLife.
	Token string
	// FirstTry says that the token has never been sent, which spares a lookup.
	FirstTry bool
	// Via gets the route of the operation with the greatest key, whose range decides.
	Via *Routing
}

// Transacted is what a transaction gave to its entities.
type Transacted struct {
	Timestamp entity.Ticks
	// Entities has what each operation returns, or nil. It is empty if none asked.
	Entities []*entity.Entity
	// Routed is the index of the operation that a route is for.
	Routed int
}

// Transact applies a transaction. It tries again after each conflict, until its time is up.
func (r *Router) Transact(ctx context.Context, account string, t Transaction) (Transacted, error) {
	if err := t.check(); err != nil {
		return Transacted{}, err
	}
	room := roomOf(ctx)
	room.fitWrite(t.Ops)
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := cmp.Or(r.checkVersion(ctx, clusterpb.FourthVersion), r.syncIfReadOnly(ctx)); err != nil {
		return Transacted{}, err
	}
	tx := r.newTransaction(account, t)
	// With no room for its entities it drops them, as a read does, and asks again under its token.
	for happened := false; ; {
		cost := int64(gatheredCopies * entity.MaxReturnedBytes)
		outcome, err := tx.run(ctx)
		if err == nil {
			done, size, err := tx.decode(outcome)
			if cost = size.cost(); err != nil || room.need(cost) {
				return done, err
			}
			tx.FirstTry, happened = false, !tx.readOnly
		}
		if err == nil || errors.Is(err, errNoRoom) {
			err = room.await(ctx, cost)
		}
		if err != nil && happened {
			return Transacted{}, errNotReturned
		} else if err != nil {
			return Transacted{}, err
		}
	}
}

// errNoRoom ends an attempt, with no effect, whose request has no room for the entities that it has gathered.
var errNoRoom = errors.New("there is no room for a transaction's entities")

// gatheredCopies allows for entities as they came, and in the last part or the answer.
const gatheredCopies = 2

// keepGathered makes room for the entities that an attempt has so far, which have a stored size.
func keepGathered(ctx context.Context, size int) error {
	if size > 0 && !roomOf(ctx).need(gatheredCopies*int64(size)) {
		return errNoRoom
	}
	return nil
}

func (t *Transaction) check() error {
	switch {
	case len(t.Ops) == 0:
		return errcode.New(errcode.InvalidInput, "A transaction needs at least one operation.")
	case len(t.Ops) > entity.MaxBatchOps:
		return errcode.New(errcode.InvalidInput, "The transaction has %d operations; the limit is %d.", len(t.Ops), entity.MaxBatchOps)
	case len(t.Token) > MaxTokenBytes:
		return errcode.New(errcode.InvalidInput, "The token has %d bytes; the limit is %d.", len(t.Token), MaxTokenBytes)
	}
	for i := range t.Ops {
		if err := cmp.Or(entity.CheckTableName(t.Tables[i]), t.Ops[i].Check()); err != nil {
			return errcode.From(err).At(i)
		}
	}
	return nil
}

// transaction is a Transaction on its way through however many attempts it takes.
type transaction struct {
	Transaction
	router      *Router
	account     string
	token       []byte
	fingerprint uint64
	// readOnly is set if it only checks, and unconditional if it then only reads too.
	readOnly, unconditional bool
	// returning counts the operations that ask for their entities.
	returning int

	// layouts is by the table's name in lower case, and refused has those that a range has called out of date.
	layouts, refused map[string]*clusterpb.TableLayout
	// steps has the operations in the order of their keys.
	steps []step
}

func (r *Router) newTransaction(account string, t Transaction) *transaction {
	if t.Token == "" {
		t.Token, t.FirstTry = rand.Text(), true
	}
	token := sha256.Sum256([]byte(account + "/" + t.Token))
	tx := &transaction{
		Transaction: t, router: r, account: account, token: token[:keys.TokenSize], readOnly: true, unconditional: true,
		layouts: make(map[string]*clusterpb.TableLayout), steps: make([]step, len(t.Ops)),
	}
	// The keys are not yet known, and may change between two tries. The positions stand in for them.
	// The fingerprint is all that keeps a holder of the token from the entities that others' operations returned.
	hash := sha256.New()
	for i := range t.Ops {
		op := &t.Ops[i]
		tx.steps[i] = step{Write_Op: encodeOp(op, keys.Position(op.Entity.PartitionKey, op.Entity.RowKey)), place: i}
		encoded, _ := tx.steps[i].MarshalVT() // It cannot fail.
		_, _ = hash.Write([]byte(strings.ToLower(t.Tables[i]) + "/" + strconv.Itoa(len(encoded)) + "/"))
		_, _ = hash.Write(encoded)
		tx.readOnly = tx.readOnly && op.Kind == entity.Check
		tx.unconditional = tx.unconditional && tx.readOnly && op.IfMatch == nil && !op.MustExist && !op.MustNotExist && op.Condition == ""
		if op.Returns != entity.ReturnsNothing {
			tx.returning++
		}
	}
	tx.fingerprint = binary.BigEndian.Uint64(hash.Sum(nil))
	return tx
}

// run returns an outcome that is no failure.
func (tx *transaction) run(ctx context.Context) (*clusterpb.Outcome, error) {
	backoff := wait.Backoff{First: ranges.FirstPause, Longest: ranges.LongestPause, Jitter: 1}
	for planned, conflicts := false, 0; ; {
		var outcome *clusterpb.Outcome
		var err error
		if !planned {
			err = tx.plan(ctx)
		}
		// Even a first try may have been overtaken by a second. A witness then answers its part with a conflict.
		if err == nil && (conflicts > 0 || !tx.FirstTry) {
			outcome, err = tx.recall(ctx)
		}
		switch {
		case outcome != nil || err != nil:
		case tx.unconditional && conflicts == 0:
			outcome, err = tx.readTwice(ctx)
		default:
			outcome, err = tx.attempt(ctx, conflicts > 0)
		}
		if err != nil || !outcome.Conflict {
			return outcome, cmp.Or(err, errcode.FromOutcome(outcome))
		}
		if planned = outcome.RefusedTable == 0; !planned {
			tx.refuse(outcome.RefusedTable)
		}
		if conflicts++; ctx.Err() != nil || conflicts > 1 && !backoff.Pause(ctx) {
			return nil, errcode.New(errcode.ServerBusy, "Other transactions kept its entities locked, and the transaction was not carried out. Try again later.")
		}
	}
}

// recall returns the outcome of an earlier try that a witness has, or nil. The anchor would have it too, unless its table
// has been truncated or replaced. An attempt that used the old table is fenced by now, so it has committed or never will.
func (tx *transaction) recall(ctx context.Context) (*clusterpb.Outcome, error) {
	if len(tx.layouts) == 1 || tx.readOnly {
		return nil, nil
	}
	found := make([]*clusterpb.Decision, len(tx.steps))
	asking, ctx := errgroup.WithContext(ctx)
	for i, s := range tx.steps {
		if s.witness || tx.mayAnchor(i) {
			asking.Go(func() error {
				ask := &clusterpb.DecisionRequest{Key: s.Key, Token: tx.token}
				resp, err := tx.router.ranges.SendToKey(ctx, s.Key, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Decision{Decision: ask}})
				found[i] = resp.GetDecision()
				return err
			})
		}
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	// Only an anchor has what a commit returned. A witness counts for more than a failure, which may be that of a late try with a new anchor.
	var best *clusterpb.Outcome
	for _, decision := range slices.Backward(found) {
		switch outcome := decision.GetOutcome(); {
		case outcome == nil:
		case decision.Fingerprint != tx.fingerprint:
			return nil, errcode.OtherTransaction()
		case outcome.Committed != nil:
			return outcome, nil
		case outcome.Failure == nil || best == nil:
			best = outcome
		}
	}
	return best, nil
}

// mayAnchor reports whether a step has the greatest key under some order of the tables' ids. A standby has its own.
func (tx *transaction) mayAnchor(i int) bool {
	s, last := tx.steps[i], len(tx.steps)-1
	return i == last || keys.SlotOf(s.Key) == keys.SlotOf(tx.steps[last].Key) && s.layout.Id != tx.steps[i+1].layout.Id
}

func (tx *transaction) decode(outcome *clusterpb.Outcome) (done Transacted, size answerSize, err error) {
	done.Routed = tx.steps[len(tx.steps)-1].place
	if done.Timestamp = entity.Ticks(outcome.Timestamp); tx.returning == 0 {
		return done, size, nil
	}
	if outcome.Committed == nil && !tx.readOnly {
		return done, size, errcode.New(errcode.OperationTimedOut, "The transaction has happened, but the entities that it returned have gone with one of its tables.")
	}
	done.Entities = make([]*entity.Entity, len(tx.Ops))
	for _, s := range tx.steps {
		if s.place < len(outcome.Returned) && len(outcome.Returned[s.place]) > 0 {
			e, err := decode(entity.Row{Position: s.Key[keys.PrefixSize:], Value: outcome.Returned[s.place], Rules: entity.RulesOf(s.layout)}, &size)
			if done.Entities[s.place] = &e; err != nil {
				return done, size, err
			}
		}
	}
	return done, size, nil
}
