package keys

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf16"

	"trestle/proto/keytext"
)

// Stored data depends on every byte here. A difference is a broken format, never a golden to update.
func TestFormatIsPermanent(t *testing.T) {
	table := Table{ID: 0x0102, Seed: 0x1234567890abcdef, Slots: 16}
	for _, golden := range []struct {
		name string
		key  []byte
		want string
	}{
		{"empty keys", Position("", ""), "00010001"},
		{"ASCII", Position("pk", "r"), "706b0001720001"},
		{"NUL", Position("a\x00", ""), "6100ff00010001"},
		{"two and three bytes", Position("é", "港"), "c3a90001e6b8af0001"},
		{"surrogate pair", Position("🚂", ""), "eda0bdedba8200010001"},
		{"entity", table.Key(Position("pk", "r")), "02ef0000000000000102706b0001720001"},
		{"entity in another slot", table.Key(Position("other", "r")), "02cf00000000000001026f746865720001720001"},
		{"entity among 256 slots", Table{ID: 7, Seed: 1, Slots: 256}.Key(Position("pk", "")), "02ea0000000000000007706b00010001"},
		{"replica", Replica(3), "00720000000000000003"},
		{"genesis", Genesis(), "0067"},
		{"state", State(3), "01000000000000000373"},
		{"outcome", Outcome(3, 9, []byte{0xab}), "0100000000000000036f0000000000000009ab"},
		{"dropped", Dropped(3, 9), "010000000000000003640000000000000009"},
		{"catalog", CatalogRecord("a"), "0100000000000000006361"},
	} {
		if got := hex.EncodeToString(golden.key); got != golden.want {
			t.Errorf("%s: got %s, want %s", golden.name, got, golden.want)
		}
	}
}

func randomText(random *rand.Rand) string {
	alphabet := []rune{0, 1, 'a', 'b', 0x7f, 0x80, 0x7ff, 0x800, 0xd000, 0xd7ff, 0xe000, 0xfffd, 0xffff, 0x10000, 0x1f682, 0x10ffff}
	text := make([]rune, random.IntN(4))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

func TestPositionsSortByUTF16UnitAndRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		pk1, rk1, pk2, rk2 := randomText(random), randomText(random), randomText(random), randomText(random)
		first, second := Position(pk1, rk1), Position(pk2, rk2)
		want := compareUTF16(pk1, pk2)
		if got := keytext.CompareText(pk1, pk2); got != want {
			t.Fatalf("keytext.CompareText(%q, %q) = %d, want %d", pk1, pk2, got, want)
		}
		if inside := (Span{keytext.Partition(pk1), After(keytext.Partition(pk1))}).Contains(second); inside != (want == 0) {
			t.Fatalf("partition %q contains (%q, %q): %v", pk1, pk2, rk2, inside)
		}
		if want == 0 {
			want = compareUTF16(rk1, rk2)
		}
		if got := bytes.Compare(first, second); got != want {
			t.Fatalf("(%q, %q) against (%q, %q): got %d, want %d", pk1, rk1, pk2, rk2, got, want)
		}
		if pk, rk, err := SplitPosition(first); pk != pk1 || rk != rk1 || err != nil || !AllPositions().Contains(first) {
			t.Fatalf("(%q, %q) came back as (%q, %q), %v", pk1, rk1, pk, rk, err)
		}
	}
}

func TestKeySpansHoldExactlyTheWantedRows(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	position := func() []byte { return Position(randomText(random), randomText(random)) }
	for range 5000 {
		table := Table{ID: 1, Seed: random.Uint64(), Slots: 1 << random.IntN(9)}
		partition := keytext.Partition(randomText(random))
		given := []Span{{position(), position()}, {position(), position()}, {partition, After(partition)}}
		probe := position()
		want := slices.ContainsFunc(given, func(s Span) bool { return s.Contains(probe) })

		key := table.Key(probe)
		got := slices.ContainsFunc(table.Locate(Union(given...)), func(slot SlotSpans) bool {
			return slot.Keys().Contains(key) && slices.ContainsFunc(slot.Positions, func(s Span) bool { return s.Contains(probe) })
		})
		if got != want {
			t.Fatalf("position %x in %x: got %v, want %v", probe, given, got, want)
		}
	}
}

func TestManySpansAreNotCopiedForEachSlot(t *testing.T) {
	var positions Spans
	for n := range 1000 {
		// The spans are of one partition and of several, by turns.
		positions = append(positions, Span{Position(fmt.Sprintf("%03d", n), "a"), Position(fmt.Sprintf("%03d%s", n, "x"[:n%2]), "b")})
	}
	located := Table{ID: 1, Slots: 256}.Locate(positions)
	if len(located) != 256 || slices.ContainsFunc(located, func(slot SlotSpans) bool {
		return &slot.Positions[0] != &positions[0] || len(slot.Positions) != len(positions)
	}) {
		t.Errorf("the %d slots don't share all the spans", len(located))
	}
}

func TestOnePartitionIsInOneSlot(t *testing.T) {
	table := Table{ID: 1, Slots: DefaultSlots}
	one := Spans{{Position("a", "1"), Position("a", "2")}, {Position("a", "7"), After(keytext.Partition("a"))}}
	if !one.OnePartition() || len(table.Locate(one)) != 1 {
		t.Errorf("two runs of rows in a partition need %d slots", len(table.Locate(one)))
	}
	many := Spans{{keytext.Partition("a"), keytext.Partition("a0")}}
	if many.OnePartition() || len(table.Locate(many)) != DefaultSlots {
		t.Errorf("a run of partitions needs %d slots", len(table.Locate(many)))
	}
}

func TestTimeOrderedPartitionsSpreadOverEvenSpans(t *testing.T) {
	table, spans := Table{ID: 1, Seed: 99, Slots: DefaultSlots}, EvenSpans(4)
	counts := make([]int, len(spans))
	for i := range 4000 {
		key := table.Key(Position(fmt.Sprintf("2026-01-01T%06d", i), ""))
		counts[slices.IndexFunc(spans, func(s Span) bool { return s.Contains(key) })]++
	}
	if slices.Min(counts) < 900 {
		t.Errorf("4,000 partitions fell as %v", counts)
	}
}
