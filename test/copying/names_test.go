package copying

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestTablesThatDifferOnlyInCaseAreNotMerged(t *testing.T) {
	source, target, c := startPair(t)
	upper, lower := numbered(0, 3), numbered(3, 5)
	source.put(t, "Orders", upper...)
	source.put(t, "second", lower...)
	source.put(t, "others", upper...)
	// This source tells names apart by case, as Cosmos DB does. A SAS lets the proxy change a request's path.
	c.from = sas(t, behindProxy(t, source.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/Tables") {
			_, _ = io.WriteString(w, `{"value":[{"TableName":"orders"},{"TableName":"others"},{"TableName":"Orders"}]}`)
			return
		}
		r.URL.Path, r.URL.RawPath = strings.Replace(r.URL.Path, "/orders", "/second", 1), ""
		server.ServeHTTP(w, r)
	}), "account", "--permissions", "rl")

	const refusal = "differ only in case, and a target may take them for one: Orders and orders;"
	c.run(1, "--verify").says(refusal)
	c.run(1, "--table", "orders,others,Orders").says(refusal)
	c.run(2, "--verify-only", "--table", "others") // Nothing has been copied.

	c.run(0, "--verify", "--table", "orders,others,others")
	target.want(t, "orders", lower)
	c.run(1, "--verify-only").says(refusal)
	c.run(2, "--verify-only", "--table", "Orders")
	c.run(1, "--table", "Orders").says("the target already has entities in Orders")
}

func TestOneTableMayBeNamedInTwoCases(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 3)
	source.put(t, "orders", entities...)
	c.run(0, "--verify", "--table", "orders,ORDERS").says("Copied 3 entities of 1 table")
	target.want(t, "orders", entities)

	c.from = sas(t, source.Endpoint, "account", "--permissions", "r")
	c.run(1, "--verify-only", "--table", "orders,ORDERS").says("ORDERS and orders, which may be different tables")
}
