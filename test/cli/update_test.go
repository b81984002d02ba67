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
		`must be old or new, not "former"`: apple("update", "--add", "Count=1", "--return", "former"),
	} {
		u.Refuses(want, args...)
	}
	must.Contain(t, returned(apple("delete", "--yes", "--if", "Count eq 2", "--return", "old")), `"Count": 2`, `"Kilos": 1.5`)
	u.prints("0", "query", "Stock", "--count")
}
