package table_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// The lines of a script that play a router, a leader or a backup. All but the last two take [token=N] [attempt=N].
//
//	prepare OPS [witness] [gives-up]      OPS as in a write, with "check PK/RK [absent]" too
//	commit OPS [gives-up] [fails] [looked=AGO] the last part, after the attempt's prepares; its first entity is the anchor
//	decide PK/RK | resolve                resolve sends what the attempt's last commit or decide has found
//	decision PK/RK | forget cutoff=N
//	locks [up-to=N]                       the attempts, and whether a read of the table must wait
//	hold N [at=N] [release] | backup at=N

// scriptedAttempt is what a router remembers of one.
type scriptedAttempt struct {
	prepared *clusterpb.Prepared
	outcome  *clusterpb.Outcome
}

func keyIn(layout *clusterpb.TableLayout, word string) []byte {
	partitionKey, rowKey, _ := strings.Cut(word, "/")
	return keys.TableOf(layout).Key(keys.Position(partitionKey, rowKey))
}

func (s *script) runTransactional(line string, layout *clusterpb.TableLayout) string {
	words, id := strings.Fields(line), uint64(number(line, "attempt", 1))
	attempt := &clusterpb.Attempt{Id: id, Token: []byte{byte(number(line, "token", int64(id)))}, Fingerprint: uint64(number(line, "fingerprint", 0))}
	if s.attempts[id] == nil {
		s.attempts[id] = new(scriptedAttempt)
	}
	switch known := s.attempts[id]; words[0] {
	case "prepare", "commit":
		return s.transact(line, layout, attempt, known)
	case "decide":
		attempt.Anchor = keyIn(layout, words[1])
		s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_Decide{Decide: &clusterpb.Decide{Attempt: attempt, LockedAt: known.prepared.GetFirst()}}})
		known.outcome = s.outcome
		return resolutionText(known.outcome.Resolution(id))
	case "resolve":
		s.apply(line, known.outcome.Resolution(id).Command())
		return resolutionText(known.outcome.Resolution(id))
	case "decision":
		decision, err := table.ReadDecision(s.store, keyIn(layout, words[1]), attempt.Token)
		must.OK(s.t, err)
		return fmt.Sprintf("etag=%d aborted=%v time=%d", decision.Outcome.GetTimestamp(), decision.Aborted, decision.Time)
	case "forget":
		forget := &clusterpb.ForgetDecisions{Cutoff: number(line, "cutoff", 0)}
		must.OK(s.t, table.FindOldDecisions(s.store, s.span(), math.MaxInt64, func(old table.OldDecisions) bool {
			forget.Keys = old.Keys
			return true
		}))
		return s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_ForgetDecisions{ForgetDecisions: forget}})
	case "locks":
		read := &table.Claim{Within: table.InTable(layout.Id, keys.AllEntities()), ReadsUpTo: entity.Ticks(number(line, "up-to", math.MaxInt64))}
		return fmt.Sprintf("%v, a read waits: %v", holdersOf(s.machine), s.machine.LockInWay(read) != nil)
	case "hold":
		hold := &clusterpb.HoldPast{Id: uint64(number("n="+words[1], "n", 0)), At: number(line, "at", 0), Release: slices.Contains(words, "release")}
		return fmt.Sprintf("%s; holds: %d", s.apply(line, hold.Command()), len(s.state.Holds))
	default:
		return s.backup(number(line, "at", 0))
	}
}

func holdersOf(m *table.Machine) (holders []string) {
	for _, h := range m.Holders() {
		holders = append(holders, fmt.Sprintf("%d@%d", h.Attempt.Id, h.Time))
	}
	slices.Sort(holders)
	return holders
}

func resolutionText(r *clusterpb.Resolve) string {
	if r.Time == 0 {
		return "aborted"
	}
	return fmt.Sprintf("committed at %d, etag=%d", r.Time, r.Timestamp)
}

func (s *script) transact(line string, layout *clusterpb.TableLayout, attempt *clusterpb.Attempt, known *scriptedAttempt) string {
	step, ops, _ := strings.Cut(line, " ")
	write, words := s.command(ops, layout).GetWrite(), strings.Fields(line)
	t := &clusterpb.Transact{
		Attempt: attempt, Prepare: step == "prepare", Writes: []*clusterpb.Write{write}, Operations: uint32(len(write.Ops)), GivesUp: slices.Contains(words, "gives-up"),
	}
	for i := range write.Ops {
		t.Places = append(t.Places, uint32(i))
	}
	if attempt.Anchor = write.Ops[0].Key; !t.Prepare {
		t.Prepared = known.prepared
	}
	if ago := uint64(number(line, "looked", 0)); ago > 0 {
		t.UndecidedAt = s.state.Index + 1 - ago
	}
	if slices.Contains(words, "witness") {
		t.Witnesses = [][]byte{write.Ops[0].Key}
	}
	if slices.Contains(words, "fails") {
		t.Writes, t.Failure = nil, &clusterpb.Failure{Code: "Elsewhere", Op: 7}
	}
	text := s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_Transact{Transact: t}})
	if !t.Prepare {
		known.outcome = s.outcome
	}
	switch {
	case s.outcome.Conflict:
		return fmt.Sprint("conflict; refused table: ", s.outcome.RefusedTable)
	case s.outcome.Prepared != nil:
		known.prepared = known.prepared.Join(s.outcome.Prepared)
		return fmt.Sprint("prepared at ", s.outcome.Prepared.Last)
	case s.outcome.Committed != nil:
		return fmt.Sprintf("attempt %d %s%s", s.outcome.Committed.Attempt, resolutionText(s.outcome.Committed), s.returned(write, s.outcome))
	default:
		return text
	}
}

func (s *script) backup(at int64) string {
	view, err := s.store.NewIter(records.Bounds(s.span()))
	must.OK(s.t, err)
	past, err := table.NewRewinder(view, s.span(), at)
	must.OK(s.t, err)
	var rows []string
	visit := func(key, value []byte) bool {
		rows = append(rows, "\n  "+s.rowText(key[keys.PrefixSize:], value))
		return true
	}
	for valid := view.First(); valid; valid = view.Next() {
		past.Visit(view.Key(), view.Value(), visit)
	}
	past.Visit(nil, nil, visit)
	must.OK(s.t, errors.Join(past.Close(), view.Close()))
	images := 0
	must.OK(s.t, records.Each(s.store, keys.Images(s.span()), func(_, _ []byte) error {
		images++
		return nil
	}))
	if slices.Sort(rows); len(rows) > 10 {
		rows = []string{fmt.Sprint(", entities: ", len(rows))}
	}
	return fmt.Sprint("images: ", images, strings.Join(rows, ""))
}
