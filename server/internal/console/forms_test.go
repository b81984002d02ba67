package console_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/server"
)

func TestABadValueIsToldAFormatThatWorks(t *testing.T) {
	b := startWithTable(t, server.Config{})
	example := regexp.MustCompile(`It takes .*?(\S+)\.","field":{"part":"value","property":"Bad"}`)
	for typ := range entity.Types {
		if typ == entity.TypeString {
			continue
		}
		insert := func(value string) object {
			return order("rowKey", typ.Name(), "add", []property{{"Good", "Int32", "1"}, {"Bad", typ.Name(), value}})
		}
		refusal := b.expect(http.StatusBadRequest, "/insert", insert("?"))
		match := example.FindStringSubmatch(refusal)
		if match == nil {
			t.Fatalf("a bad %v got %s", typ, refusal)
		}
		b.do("/insert", insert(match[1]))
	}
}

func TestChangesAreAlreadyMadeOnlyIfAllOfThemAre(t *testing.T) {
	b := startWithTable(t, server.Config{})
	b.do("/insert", order("add", []property{{"A", "Int32", "1"}, {"B", "String", ""}, {"C", "Double", "NaN"}}))
	for _, c := range []struct {
		remove []string
		add    []property
		want   bool
	}{
		{[]string{"A", "Gone"}, []property{{"A", "Int32", "01"}, {"C", "Double", "NaN"}}, true},
		{[]string{"A"}, []property{{"A", "Int32", "2"}}, false},
		{[]string{"A"}, []property{{"A", "Int64", "1"}}, false},
		{[]string{"A", "B"}, []property{{"A", "Int32", "1"}}, false},
		{nil, []property{{"New", "String", ""}}, false},
	} {
		if got := decode[struct{ AlreadyMade bool }](b, "/compare", order("remove", c.remove, "add", c.add)).AlreadyMade; got != c.want {
			t.Errorf("removing %v and adding %v is already made: %v, want %v", c.remove, c.add, got, c.want)
		}
	}
}

func TestTheCountOfAnExpiryIsWhatItTakes(t *testing.T) {
	b := startWithTable(t, server.Config{})
	for key, until := range map[string]property{
		"past": {"Until", "DateTime", "2001-01-01T00:00:00Z"}, "offset": {"Until", "DateTimeOffset", "2001-01-01T00:00:00+02:00"},
		"future": {"Until", "DateTime", "2999-01-01T00:00:00Z"}, "text": {"Until", "String", "2001-01-01T00:00:00Z"},
	} {
		b.do("/insert", order("rowKey", key, "add", []property{until}))
	}
	count := func(name string, args object) int {
		args["table"] = "Orders"
		return decode[struct{ Count int }](b, name, args).Count
	}
	if young := count("/count-expiring", object{"seconds": 3600}); young != 0 {
		t.Errorf("%d new entities are counted as an hour old", young)
	}
	due := count("/count-expiring", object{"property": "Until"})
	b.do("/set-expiry", object{"table": "Orders", "property": "Until"})
	if left := count("/count", object{}); due != 2 || left != 2 {
		t.Errorf("of 4 entities, %d were counted and %d are left, want 2 and 2", due, left)
	}
	for _, name := range []string{"", "Timestamp", "RowKey eq 'past' or Until"} {
		if refusal := b.expect(http.StatusBadRequest, "/count-expiring", object{"table": "Orders", "property": name}); strings.Contains(refusal, "filter") {
			t.Errorf("the property %q got as far as a filter: %s", name, refusal)
		}
	}
}
