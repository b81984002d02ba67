package transfer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"trestle/client"
	"trestle/test/must"
)

const (
	stepKeys = `"table":"Stock","partition_key":"å","row_key":"7"`
	takeStep = `{"op":"update",` + stepKeys + `,"add":{"Count":-5},"set":{"Big":5000000000,"Text":"5"},"remove":["Offer"],"if":"Count ge 5"}`
	getStep  = `{"op":"get",` + stepKeys + `}`
)

func TestATransactionReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []client.Operation{
		client.Patch("å", "7").In("Stock").Add("Count", int64(-5)).Set("Big", int64(5e9)).Set("Text", "5").Remove("Offer").If("Count ge 5"),
		client.Check("å", "7").In("Stock").ReturnOld(),
	}
	plain := takeStep + "\n" + getStep
	for name, file := range map[string]string{
		"plain":   plain,
		"Windows": byteOrderMark + "\r\n" + takeStep + "\r\n\r\n" + getStep + "\r\n",
		"UTF-16":  must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"a list":  "[" + takeStep + "," + getStep + "]",
		"pretty":  strings.ReplaceAll(plain, `,"`, ",\n  \""),
		"respelt": strings.NewReplacer(`"op":"update"`, `"Op":"UPDATE","return":null`, "partition_key", "PartitionKey", `"7"`, "7", `["Offer"]`, `"Offer"`).Replace(plain),
		"typed":   strings.NewReplacer(`"Count":-5`, `"Count":{"edm_type":"Edm.Int64","value":"-5"}`, `"Text":"5"`, `"Text:string":5`).Replace(plain),
	} {
		steps, err := ReadTransaction(strings.NewReader(file), "")
		must.OK(t, err)
		if diff := cmp.Diff(want, []client.Operation{steps[0].Operation, steps[1].Operation}, cmp.AllowUnexported(client.Operation{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAFaultInATransactionIsNamed(t *testing.T) {
	second := func(op, rest string) string { return getStep + "\n" + `{"op":"` + op + `",` + stepKeys + rest + `}` }
	for want, file := range map[string]string{
		"the file is empty":                                 "\n",
		"the file has no operations":                        "[]",
		"give that list alone":                              `{"items":[` + getStep + `],"token":"t"}`,
		"line 101: a transaction may have at most 100":      strings.Repeat(getStep+"\n", 101),
		"line 2: the file ends before this object does":     strings.TrimSuffix(second("get", ""), "}"),
		"line 1: the text is not UTF-8":                     must.Get(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(`{"op":1}`)),
		`line 1: the operation has no "row_key"`:            `{"op":"get","table":"Stock","partition_key":"a"}`,
		`line 2: "upsert" is not one of the operations`:     second("upsert", ""),
		`line 2: "condition" is not one of the fields`:      second("delete", `,"condition":"false"`),
		`line 2: "if" is given twice`:                       second("delete", `,"if":"false","IF":"true"`),
		`line 2: "if_match" is null`:                        second("delete", `,"if_match":null`),
		`line 2: "if" must be a string`:                     second("delete", `,"if":false`),
		`line 2: "insert" does not take "if_match"`:         second("insert", `,"if_match":"*"`),
		`line 2: "merge" does not take "add"`:               second("merge", `,"set":{},"add":{"N":1}`),
		`line 2: "replace" needs "set"`:                     second("replace", ""),
		`line 2: "if_absent" can only be true`:              second("check", `,"if_absent":false`),
		`line 2: "return" must be "old" or "new"`:           second("delete", `,"return":""`),
		`line 2: "remove" must be a list of names`:          second("update", `,"remove":{"N":true}`),
		`line 2: "set" must be an object`:                   second("update", `,"set":["N"]`),
		`line 2: the property "N": null is no value`:        second("update", `,"set":{"N":null}`),
		`line 2: the property "N": entities are flat`:       second("update", `,"set":{"N":[1]}`),
		`line 2: the property "N": no Int64 or Double`:      second("update", `,"add":{"N":99999999999999999999}`),
		`line 2: the property "N": "x" is not a valid`:      second("update", `,"add":{"N:Int32":"x"}`),
		`line 2: the property "N": it has two types`:        second("update", `,"add":{"N:Int32":1,"N@odata.type":"Edm.Int64"}`),
		`line 2: the property "n" has a type, but no value`: second("update", `,"add":{"N":1,"n@odata.type":"Edm.Int64"}`),
	} {
		_, err := ReadTransaction(strings.NewReader(file), "")
		must.Contain(t, fmt.Sprint(err), want)
	}
}
