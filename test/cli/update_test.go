package cli_test

import (
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestUpdatingAnEntity(t *testing.T) {
	t.Parallel()
	u := dataUser{harness.StartDev(t, "--in-memory").Shell(t), t, t.TempDir()}
	u.Run("table", "create", "Stock")
	apple := func(verb string, args ...string) []string {
		return append([]string{"entity", verb, "Stock", "fruit", "apple"}, args...)
	}
	returned := func(args []string) string { return strings.Join(strings.Fields(u.Run(args...)), " ") }

	u.Refuses("ResourceNotFound", apple("update", "--add", "Count=1", "--if-match", "*")...)
	u.Refuses("does not exist", apple("update", "--add", "Count=-5", "--if", "Count ge 5")...)
	u.prints("null", apple("update", "--add", "Count:Int32=7", "--set", "Note=a,b=c", "--set", "Offer:Boolean=true", "--return", "old")...)
	etag := u.Run(apple("update", "--add", "Count=-5", "--add", "Kilos=0.5", "--add", "Sold=5", "--remove", "Offer", "--if", "Count ge 5")...)
	u.prints(`{"PartitionKey":"fruit","RowKey":"apple","Timestamp":"NOW","Count":2,"Kilos@odata.type":"Edm.Double","Kilos":0.5,"Note":"a,b=c","Sold@odata.type":"Edm.Int64","Sold":"5"}`,
		"query", "Stock", "-o", "jsonl")
	must.Contain(t, returned(apple("update", "--add", "Kilos=1", "--if-match", etag, "--return", "new")), `"Kilos": 1.5`)

	for want, args := range map[string][]string{
		"does not match the condition":     apple("update", "--add", "Count=-5", "--if", "Count ge 5"),
		"ConditionFailed":                  apple("put", "--replace", "--if", "Count ge 0", "--if", "Count ge 5"),
		"The entity does not match":        apple("delete", "--yes", "--if", "Count ge 5"),
		"condition is blank":               apple("delete", "--yes", "--if", ""),
		"UpdateConditionNotSatisfied":      apple("update", "--add", "Count=1", "--if-match", etag),
		"does not fit":                     apple("update", "--add", "Count=2147483647"),
		`"Note" is an Edm.String`:          apple("update", "--add", "Note=1"),
		`"Kilos"`:                          apple("update", "--add", "Kilos=99999999999999999999"),
		`"Count"`:                          apple("update", "--add", "Count=many"),
		"give --set, --add or --remove":    apple("update"),
		"give --set":                       apple("update", "--remove", " "),
		`must be old or new, not "former"`: apple("update", "--add", "Count=1", "--return", "former"),
	} {
		u.Refuses(want, args...)
	}
	must.Contain(t, returned(apple("delete", "--yes", "--if", "Count eq 2", "--return", "old")), `"Count": 2`, `"Kilos": 1.5`)
	u.prints("0", "query", "Stock", "--count")
}

func TestAggregatesAndGettingMany(t *testing.T) {
	t.Parallel()
	u := dataUser{harness.StartDev(t, "--in-memory").Shell(t), t, t.TempDir()}
	u.Run("table", "create", "Stock")
	u.Run("entity", "put", "Stock", "fruit", "apple", "Colour=red", "Count:Int64=9007199254740993", "Kilos:Double=0.5")
	u.Run("entity", "put", "Stock", "tools", "saw", "Colour=red", "Count:Int32=2")
	u.Run("entity", "put", "Stock", "tools", "nail", "Colour=", "Count=many")
	u.Run("entity", "put", "Stock", "tools", "axe")

	u.prints("count  max(Kilos)  sum(Count)        sum(Kilos)\n4      0.5         9007199254740995  0.5", "query", "Stock", "--max", "Kilos", "--sum", "Count, Kilos")
	u.prints("Colour  count  min(Count)\n\"\"      1      many\nred     2      2\n-       1      -", "query", "Stock", "--min", "Count", "--group-by", "Colour")
	u.prints(`{"avg":{"Count":4503599627370497.5},"count":2,"group":"red","max":{"RowKey":"saw"}}`,
		"query", "Stock", "--avg", "Count", "--max", "RowKey", "--group-by", "Colour", "--filter", "Colour eq 'red'", "-o", "jsonl")
	must.Equal(t, strings.Join(strings.Fields(u.Run("query", "Stock", "--group-by", "PartitionKey", "--count", "-o", "json")), ""),
		`[{"count":1,"group":"fruit"},{"count":3,"group":"tools"}]`)
	must.Contain(t, u.Run("query", "Stock", "--sum", "Count", "--explain"), "Rows read")
	u.Refuses("only one property", "query", "Stock", "--group-by", "Colour,Count")
	u.Refuses("name is empty", "query", "Stock", "--sum", "")
	u.Refuses("table, json or jsonl", "query", "Stock", "--sum", "Count", "-o", "csv")
	u.Refuses("[sum top]", "query", "Stock", "--sum", "Count", "--top", "1")

	got := u.Exits(0, "entity", "get-many", "Stock", "tools", "saw", "tools", "drill", "fruit", "apple", "--select", "Colour")
	must.Equal(t, anyTimestamp.ReplaceAllString(strings.TrimSpace(got.Stdout), "NOW"), `{"PartitionKey":"tools","RowKey":"saw","Timestamp":"NOW","Colour":"red"}
{"PartitionKey":"fruit","RowKey":"apple","Timestamp":"NOW","Colour":"red"}`)
	must.Contain(t, got.Stderr, `no entity ("tools", "drill")`)
	u.Refuses("for each entity", "entity", "get-many", "Stock", "tools", "saw", "fruit")
}
