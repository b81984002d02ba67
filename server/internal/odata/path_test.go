package odata

import (
	"testing"

	"trestle/proto/errcode"
)

var goodPaths = map[string]Resource{
	"/":                                      {Kind: Service},
	"/%24batch":                              {Kind: Batch},
	"/Tables":                                {Kind: Tables},
	"/tables()/":                             {Kind: Tables},
	"/Tables%28%27T%27%29":                   {Kind: Table, Table: "T"},
	"/T":                                     {Kind: Entities, Table: "T"},
	"/T()":                                   {Kind: Entities, Table: "T"},
	"/T(PartitionKey='',RowKey='')":          {Entity, "T", "", ""},
	"/T(RowKey='r', PartitionKey='p')":       {Entity, "T", "p", "r"},
	"/T(PartitionKey='a+%2541',RowKey='''')": {Entity, "T", "a+%41", "'"},
	"/T/%24changes":                          {Kind: Changes, Table: "T"},
	"/T(PartitionKey='a'',RowKey=''b',RowKey='(c=)')": {Entity, "T", "a',RowKey='b", "(c=)"},
}

var badPaths = map[string]errcode.Code{
	"/T%zz":                                 errcode.InvalidURI,
	"/T/U/$changes":                         errcode.InvalidURI,
	"/T()/$changes":                         errcode.InvalidURI,
	"/T/more":                               errcode.InvalidURI,
	"/T(":                                   errcode.InvalidURI,
	"/T(PartitionKey='p',RowKey='r')/A":     errcode.InvalidURI,
	"/T(PartitionKey='p')":                  errcode.InvalidInput,
	"/T(PartitionKey='p',PartitionKey='r')": errcode.InvalidInput,
	"/T(PartitionKey='o'clock',RowKey='r')": errcode.InvalidInput,
	"/T(PartitionKey='p',RowKey='r'')":      errcode.InvalidInput,
	"/T(PartitionKey=1,RowKey=2)":           errcode.InvalidInput,
	"/Tables(T)":                            errcode.InvalidInput,
	"/$metadata":                            errcode.NotImplemented,
}

func TestParsePath(t *testing.T) {
	for path, want := range goodPaths {
		if got, err := ParsePath(path); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", path, got, err, want)
		}
	}
	for path, want := range badPaths {
		if _, err := ParsePath(path); !errcode.Is(err, want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

// FuzzPath parses any text, and checks that any text survives as a key.
func FuzzPath(f *testing.F) {
	for path := range goodPaths {
		f.Add(path, "'")
	}
	for path := range badPaths {
		f.Add(path, "%27 +")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if _, err := ParsePath(a); errcode.Is(err, errcode.InternalError) {
			t.Fatal(err)
		}
		path := EntityPath("T", a, b)
		if got, err := ParsePath(path); got != (Resource{Entity, "T", a, b}) {
			t.Fatalf("%s: got %+v, %v", path, got, err)
		}
	})
}
