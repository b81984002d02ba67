package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

type memory map[string][]byte

func (m memory) String() string                { return "memory" }
func (m memory) Prepare(context.Context) error { return nil }

func (m memory) Put(_ context.Context, name string, content []byte) error {
	m[name] = content
	return nil
}

func (m memory) Get(_ context.Context, name string, most int64) ([]byte, error) {
	content, found := m[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	return content[:min(most, int64(len(content)))], nil
}

func (m memory) Remove(_ context.Context, name string) error {
	delete(m, name)
	return nil
}

func (m memory) List(context.Context) (listed []Listed, err error) {
	for name, content := range m {
		listed = append(listed, Listed{Name: name, Bytes: int64(len(content))})
	}
	return listed, nil
}

func (m memory) Folder(string) Store { return make(memory) }

func rowsOf(rowKeys ...string) (rows []byte) {
	value := entity.AppendValue(nil, 1, entity.EncodeProperties([]entity.Property{{Name: "N", Value: entity.Int32(1)}}))
	for _, rowKey := range rowKeys {
		rows = entity.AppendRow(rows, entity.Row{Position: keys.Position("p", rowKey), Value: value})
	}
	return rows
}

// sample returns a backup with keys and two parts of two entities each. Its manifest is yet to be written.
func sample(t *testing.T, lastRows []byte) (*Manifest, memory) {
	table := &clusterpb.Table{Account: "shop", Name: "Orders", Layout: &clusterpb.TableLayout{Id: 7, Slots: 1}}
	m, store := &Manifest{Format: format, ID: "a1", Tables: []Table{{"shop", "Orders", 7, 4, Record[clusterpb.Table]{table}}}}, make(memory)
	identity, err := age.GenerateX25519Identity()
	must.OK(t, err)
	taken := &taking{TakeOptions: TakeOptions{Recipients: []age.Recipient{identity.Recipient()}}, store: store, id: m.ID}
	must.OK(t, taken.saveAccounts(t.Context(), m, []*clusterpb.Account{{Name: "shop", Keys: [][]byte{[]byte("key")}}}))
	for _, span := range keys.EvenSpans(3) {
		m.Ranges = append(m.Ranges, Range{Start: span.Start, End: span.End})
	}
	for i, rows := range [][]byte{rowsOf("a", "b"), lastRows} {
		name := fmt.Sprint(i, ".zst")
		store[name] = compressor().EncodeAll(appendRun(nil, run{7, 2, rows}), nil)
		m.Ranges[0].Parts = append(m.Ranges[0].Parts, Part{describe(name, store[name]), map[uint64]int64{7: 2}})
	}
	return m, store
}

func verify(ctx context.Context, store Store) error {
	b, err := Open(ctx, store)
	if err != nil {
		return err
	}
	return b.Verify(ctx, new(Progress))
}

func TestDamageToAnyByteIsFound(t *testing.T) {
	m, whole := sample(t, rowsOf("c", "d"))
	must.OK(t, m.write(t.Context(), whole))
	must.OK(t, verify(t.Context(), whole))
	for name, content := range whole {
		wantDamage := func(how string, changed []byte) {
			store := maps.Clone(whole)
			store[name] = changed
			if err := verify(t.Context(), store); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), name) {
				t.Fatalf("%s %s: got %v", name, how, err)
			}
		}
		for i := range content {
			flipped := slices.Clone(content)
			flipped[i] ^= 1 << (i % 8)
			wantDamage(fmt.Sprint("has a flipped bit in byte ", i), flipped)
			wantDamage(fmt.Sprint("is cut at byte ", i), content[:i])
		}
		wantDamage("has grown", append(slices.Clone(content), '\n'))
		for other := range whole {
			if other != name {
				wantDamage("is swapped for "+other, whole[other])
			}
		}
		store := maps.Clone(whole)
		if delete(store, name); verify(t.Context(), store) == nil {
			t.Errorf("%s is not missed", name)
		}
	}
}

// These have the right checksums, as they would after a bug or a careful edit.
func TestABackupThatContradictsItselfIsRefused(t *testing.T) {
	for want, edit := range map[string]func(*Manifest){
		"a gap or an overlap":          func(m *Manifest) { m.Ranges = slices.Delete(m.Ranges, 1, 2) },
		"gap or an overlap":            func(m *Manifest) { m.Ranges = slices.Insert(m.Ranges, 1, m.Ranges[1]) },
		"end early":                    func(m *Manifest) { m.Ranges = m.Ranges[:2] },
		"should have 4 entities":       func(m *Manifest) { m.Ranges[0].Parts = m.Ranges[0].Parts[:1] },
		`cannot have the file "0.zst"`: func(m *Manifest) { m.Ranges[0].Parts[1] = m.Ranges[0].Parts[0] },
		`cannot have the file "../x"`:  func(m *Manifest) { m.Keys.Name = "../x" },
		"out of its place":             func(m *Manifest) { slices.Reverse(m.Ranges[0].Parts) },
		"is out of its place":          func(m *Manifest) { m.Ranges[0].Parts, m.Ranges[1].Parts = nil, m.Ranges[0].Parts },
		"other entities":               func(m *Manifest) { m.Ranges[0].Parts[0].Entities[7], m.Tables[0].Entities = 1, 3 },
		"record of table":              func(m *Manifest) { m.Tables[0].Record.Value.Layout.Slots = 0 },
		`table "Orders" is wrong`:      func(m *Manifest) { m.Accounts = nil },
		"record of account":            func(m *Manifest) { m.Accounts[0].Name = "other" },
		"newer release":                func(m *Manifest) { m.Format++ },
		"from a newer release":         func(m *Manifest) { m.ClusterVersion = clusterpb.LatestVersion + 1 },
	} {
		m, store := sample(t, rowsOf("c", "d"))
		edit(m)
		must.OK(t, m.write(t.Context(), store))
		if err := verify(t.Context(), store); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	unknownType := entity.Row{Position: keys.Position("p", "d"), Value: entity.AppendValue(nil, 1, []byte{99, 1, 'N', 1, 0})}
	for what, rows := range map[string][]byte{
		"a repeat": rowsOf("b", "c"), "too few": rowsOf("c"), "a forbidden key": rowsOf("c", "d/"),
		"half a row": rowsOf("c", "d")[:30], "an unknown type": entity.AppendRow(rowsOf("c"), unknownType),
	} {
		m, store := sample(t, rows)
		must.OK(t, m.write(t.Context(), store))
		if err := verify(t.Context(), store); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestAManifestKeepsFieldsThatItDoesNotKnow(t *testing.T) {
	m, store := sample(t, rowsOf("c", "d"))
	want := m.Tables[0].Record.Value
	want.Layout.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "setting"))
	must.OK(t, m.write(t.Context(), store))
	b, err := Open(t.Context(), store)
	must.OK(t, err)
	if got := b.Tables[0].Record.Value; !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
