package table_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// TestScripts runs the stories in testdata. Each line of a "run" is a command, a read (see script_read_test.go),
// or a step of a transaction or a backup (see script_transaction_test.go).
// Any line takes [table=N], and a command [now=N] [latest=N] [id=X base=N]. Times are in ticks.
//
//	KIND PK/RK [Name=value ...] [if-match=N] [stamp=N] [if=FILTER] [return=old|new] [; KIND ...] [fence=N]
//	update PK/RK [Name+=value ...] [remove=A,B] and the above; a FILTER has _ for its spaces
//	fill PK rows=N [Name=value ...]      one write of the rows 0000 and on, with # for the row's number
//	configure [index=A,B+C] [ttl=N] [by=Name] [version=N], where B+C is a compound index
//	step | build                         one step of the indexes' upkeep, or all of them
//	finish                               the steps of any staged write
//	find cutoff=N | expire               the leader's search for expired entities, and the commands that it gave
//	clear [PK] | drop | close | sweep
//	split [generation=N] | range N       at the middle of the keys; the child is range 2
//	recount [at=N]                       corrects the size and the sum
//	upgrade | reload                     commands close the range from now on; the replica restarts
//
// A value is a String, or with # before it an Int32, or with @ a time. "wide=N" stands for N properties, and "big=N"
// for N of 64 KiB. After every line, each range is held to the invariants in script_check_test.go.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), Logger: pebble.DefaultLogger, FormatMajorVersion: pebble.FormatNewest})
		must.OK(t, err)
		defer func() { must.OK(t, store.Close()) }()
		s := &script{t: t, store: store, attempts: make(map[uint64]*scriptedAttempt)}
		s.open(&clusterpb.RangeState{Range: &clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()}, Sum: &clusterpb.RowSum{}})
		s.replica = s.ranges[0]
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var out []string
			for line := range strings.Lines(d.Input) {
				s.line = d.Pos + ": " + strings.TrimSpace(line)
				out = append(out, s.run(strings.TrimSpace(line)))
				for _, r := range s.ranges {
					s.checkInvariants(r)
				}
			}
			return strings.Join(out, "\n")
		})
	})
}

type script struct {
	t     *testing.T
	line  string
	store *pebble.DB
	// replica is the one of ranges that lines go to.
	*replica
	ranges   []*replica
	closes   bool
	version  uint64
	readTime table.ReadTime
	found    []*clusterpb.Expire
	attempts map[uint64]*scriptedAttempt
	// outcome is that of the last command.
	outcome *clusterpb.Outcome
}

type replica struct {
	state   *clusterpb.RangeState
	machine *table.Machine
	keeper  *outcomes.Keeper
}

func (r *replica) span() keys.Span { return keys.SpanOf(r.state.Range.Span) }

func (s *script) open(state *clusterpb.RangeState) {
	r := &replica{state: state}
	s.ranges = append(s.ranges, r)
	s.reload(r)
}

func (s *script) reload(r *replica) {
	var err error
	r.machine, err = table.Open(s.store, r.state.Range.Id)
	must.OK(s.t, err)
	r.keeper = outcomes.NewKeeper(r.state)
}

// option returns the value of a line's "name=value", or "".
func option(line, name string) string {
	for word := range strings.FieldsSeq(line) {
		if text, ok := strings.CutPrefix(word, name+"="); ok {
			return text
		}
	}
	return ""
}

// number returns the value of a line's "name=N", or fallback.
func number(line, name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(option(line, name), 10, 64); err == nil {
		return n
	}
	return fallback
}

func (s *script) run(line string) string {
	layout, words := &clusterpb.TableLayout{Id: uint64(number(line, "table", 1)), Slots: keys.DefaultSlots}, strings.Fields(line)
	switch words[0] {
	case "reload":
		s.reload(s.replica)
		return "reloaded"
	case "upgrade":
		s.closes = true
		return "upgraded"
	case "range":
		s.replica = s.ranges[number("n="+words[1], "n", 0)-1]
		return "in range " + words[1]
	case "prepare", "commit", "decide", "resolve", "decision", "forget", "locks", "hold", "backup":
		return s.runTransactional(line, layout)
	case "finish":
		for s.machine.HasStaged() {
			s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_ContinueWrite{ContinueWrite: s.machine.FirstStaged()}})
			words = append(words, "")
		}
		return fmt.Sprint("steps: ", len(words)-1)
	case "get":
		return s.get(line, layout)
	case "scan", "count":
		return s.scan(line, layout)
	case "state":
		return s.describe(layout)
	case "find":
		return s.find(line, layout)
	case "expire":
		result := "done"
		for _, expire := range s.found {
			result = s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: expire}})
		}
		return result
	case "build":
		steps := 0
		for ; s.machine.State(layout.Id).NeedsUpkeep() && steps < 100; steps++ {
			s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: layout.Id}})
		}
		return fmt.Sprint("steps: ", steps)
	case "recount":
		size, sum := s.tally(s.replica)
		s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_CorrectSize{CorrectSize: &clusterpb.CorrectSize{
			GuessedAt: uint64(number(line, "at", int64(s.state.SizeGuessedAt))), Error: s.state.Size - size,
		}}})
		return s.apply(line, &clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: &clusterpb.CorrectSum{
			UnknownAt: uint64(number(line, "at", int64(s.state.Sum.UnknownAt))), Error: s.state.Sum.Value - sum,
		}}})
	default:
		return s.apply(line, s.command(line, layout))
	}
}

func (s *script) command(line string, layout *clusterpb.TableLayout) *clusterpb.Command {
	cmd, words := new(clusterpb.Command), strings.Fields(line)
	switch words[0] {
	case "split":
		generation := uint64(number(line, "generation", int64(s.state.Range.Generation)))
		cmd.Kind = &clusterpb.Command_Split{Split: &clusterpb.Split{Key: keys.EvenSpans(2)[0].End, ChildId: 2, Generation: generation}}
	case "sweep":
		cmd.Kind = &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}
	case "close":
		cmd.Kind = &clusterpb.Command_Close{Close: &clusterpb.Close{}}
	case "drop":
		cmd.Kind = &clusterpb.Command_DropTable{DropTable: layout}
	case "step":
		cmd.Kind = &clusterpb.Command_BuildIndexes{BuildIndexes: layout.Id}
	case "configure":
		cmd.Kind = &clusterpb.Command_ConfigureTable{ConfigureTable: &clusterpb.ConfigureTable{Table: layout, Settings: s.settings(line, layout)}}
	case "clear":
		span := keys.Span{Start: s.span().Start, End: keys.AllEntities().End}
		if len(words) > 1 && !strings.Contains(words[1], "=") {
			span = keys.PartitionKeys(keys.TableOf(layout).Key(keys.Position(words[1], "")))
		}
		cmd.Kind = &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: layout, Keys: span.Proto()}}
	default:
		texts := strings.Split(line, ";")
		if words[0] == "fill" {
			texts = nil
			for row := range number(line, "rows", 0) {
				properties := strings.ReplaceAll(strings.Join(words[2:], " ")+" ", "# ", fmt.Sprint("#", row, " "))
				texts = append(texts, fmt.Sprintf("upsert %s/%04d %s", words[1], row, properties))
			}
		}
		write := &clusterpb.Write{TableId: layout.Id, Fence: uint64(number(line, "fence", 0))}
		for _, text := range texts {
			write.Ops = append(write.Ops, parseOp(keys.TableOf(layout), text))
		}
		cmd.Kind = &clusterpb.Command_Write{Write: write}
	}
	return cmd
}

// settings keeps the ids of the indexes that the table has already, as the catalog does.
func (s *script) settings(line string, layout *clusterpb.TableLayout) *clusterpb.TableSettings {
	settings, old := new(clusterpb.TableSettings), s.machine.State(layout.Id).GetSettings().GetIndexes()
	for property := range strings.FieldsFuncSeq(option(line, "index"), func(r rune) bool { return r == ',' }) {
		s.version++
		property = strings.ReplaceAll(property, "+", clusterpb.IndexSeparator)
		index := &clusterpb.Index{Id: s.version, Property: property}
		if i := slices.IndexFunc(old, func(index *clusterpb.Index) bool { return index.Property == property }); i >= 0 {
			index = old[i]
		}
		settings.Indexes = append(settings.Indexes, index)
	}
	if rule := (&clusterpb.Expiry{Lifetime: number(line, "ttl", 0), Property: option(line, "by")}); proto.Size(rule) > 0 {
		settings.Expiry = rule
	}
	s.version++
	settings.Version = uint64(number(line, "version", int64(s.version)))
	return settings
}

func parseValue(text string) entity.Value {
	n, err := strconv.ParseInt(strings.TrimLeft(text, "#@"), 10, 64)
	switch {
	case err == nil && text[0] == '#':
		return entity.Int32(int32(n))
	case err == nil && text[0] == '@':
		return entity.DateTime(entity.Ticks(n))
	default:
		return entity.String(text)
	}
}

var kinds = map[string]entity.OpKind{
	"insert": entity.Insert, "replace": entity.Replace, "merge": entity.Merge,
	"upsert": entity.InsertOrReplace, "upmerge": entity.InsertOrMerge, "delete": entity.Delete, "update": entity.Update, "check": entity.Check,
}

func parseOp(in keys.Table, text string) *clusterpb.Write_Op {
	words := strings.Fields(text)
	partitionKey, rowKey, _ := strings.Cut(words[1], "/")
	var properties, added []entity.Property
	for _, word := range words[2:] {
		if name, value, adds := strings.Cut(word, "+="); adds {
			added = append(added, entity.Property{Name: name, Value: parseValue(value)})
		} else if name, value, _ := strings.Cut(word, "="); name[0] < 'a' {
			properties = append(properties, entity.Property{Name: name, Value: parseValue(value)})
		}
	}
	for i := range number(text, "wide", 0) {
		properties = append(properties, entity.Property{Name: fmt.Sprint("Wide", i), Value: entity.Int32(0)})
	}
	for i := range number(text, "big", 0) {
		properties = append(properties, entity.Property{Name: fmt.Sprint("Big", i), Value: entity.Binary(make([]byte, 64<<10))})
	}
	op := &clusterpb.Write_Op{
		Kind: uint32(kinds[words[0]]), Key: in.Key(keys.Position(partitionKey, rowKey)), Properties: entity.EncodeProperties(properties),
		Add: entity.EncodeProperties(added), Remove: strings.FieldsFunc(option(text, "remove"), func(r rune) bool { return r == ',' }),
		Condition: strings.ReplaceAll(option(text, "if"), "_", " "), Returns: uint32(slices.Index([]string{"", "old", "new"}, option(text, "return"))),
	}
	if etag := number(text, "if-match", -1); etag >= 0 {
		op.IfMatch, op.MustExist = &etag, words[0] == "update"
	}
	op.MustNotExist = slices.Contains(words, "absent")
	if stamp := number(text, "stamp", -1); stamp >= 0 {
		op.Timestamp = &stamp
	}
	return op
}

func (s *script) apply(line string, cmd *clusterpb.Command) string {
	cmd.Time, cmd.LatestTime, cmd.Closes = number(line, "now", 0), number(line, "latest", 0), s.closes
	if cmd.BaseIndex = uint64(number(line, "base", 0)); number(line, "id", 0) != 0 {
		cmd.RequestId = []byte{byte(number(line, "id", 0))}
	}
	s.state.Index++
	batch := s.store.NewIndexedBatch()
	var child *clusterpb.RangeState
	outcome, err := s.keeper.Once(batch, s.state, cmd, func() (*clusterpb.Outcome, error) {
		switch {
		case cmd.GetSweep() != nil:
			return &clusterpb.Outcome{}, outcomes.Sweep(batch, s.state)
		case cmd.GetSplit() == nil:
			return s.machine.Apply(batch, s.state, cmd)
		}
		if child = table.Split(s.state, cmd.GetSplit()); child != nil {
			must.OK(s.t, table.SeedChild(batch, s.state.Range.Id, child))
			must.OK(s.t, s.machine.AfterSplit(batch, s.state.Range, child.Range, true))
		}
		return &clusterpb.Outcome{}, nil
	})
	must.OK(s.t, err)
	must.OK(s.t, records.Put(batch, keys.State(s.state.Range.Id), s.state))
	must.OK(s.t, s.machine.Committing(batch))
	must.OK(s.t, batch.Commit(pebble.NoSync))
	s.machine.Committed()
	s.outcome = outcome
	switch {
	case child != nil:
		s.open(child)
		return "kept the lower half"
	case cmd.GetSplit() != nil:
		return "not split"
	case outcome.Refusal != 0:
		return outcome.Refusal.String()
	case outcome.Failure != nil:
		return fmt.Sprintf("op %d: %s", outcome.Failure.Op, outcome.Failure.Code)
	case cmd.GetSweep() != nil:
		return fmt.Sprintf("entry %d swept below %d; any left: %v", s.state.Index, s.state.SweptBelow, outcomes.Any(s.state))
	case cmd.GetWrite() != nil:
		return fmt.Sprint("etag=", outcome.Timestamp, s.returned(cmd.GetWrite(), outcome))
	case cmd.GetClear() != nil && string(outcome.End) != string(keys.AllEntities().End):
		return "done, as far as this range goes"
	default:
		return "done"
	}
}

func (s *script) returned(write *clusterpb.Write, outcome *clusterpb.Outcome) (text string) {
	for i, value := range outcome.Returned {
		if len(value) > 0 {
			text += "\n  " + s.rowText(write.Ops[i].Key[keys.PrefixSize:], value)
		}
	}
	return text
}

func (s *script) find(line string, layout *clusterpb.TableLayout) string {
	s.found = nil
	entities, spent := 0, 0
	next, _, err := s.machine.State(layout.Id).FindExpired(s.store, s.span(), entity.Ticks(number(line, "cutoff", 0)), func(cmd *clusterpb.Expire) bool {
		s.found, entities, spent = append(s.found, proto.CloneOf(cmd)), entities+len(cmd.Keys), spent+len(cmd.Spent)
		return true
	})
	must.OK(s.t, err)
	return fmt.Sprintf("commands: %d, entities: %d, spent rules: %d, next due: %s, soonest written: %s",
		len(s.found), entities, spent, timeText(next), timeText(s.machine.TakeSoonest(layout.Id)))
}

func timeText(at entity.Ticks) string {
	if at == table.Never {
		return "never"
	}
	return fmt.Sprint(int64(at))
}
