package trestletest_test

import (
	"testing"

	"trestle/client"
	"trestle/server/trestletest"
)

func TestOrders(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	if err := s.Client.CreateTable(t.Context(), "orders"); err != nil {
		t.Fatal(err)
	}

	s.SetFaults(trestletest.Faults{Busy: 0.3, ShortPages: 0.5})
	orders := s.Client.Table("orders")
	if _, err := orders.Insert(t.Context(), client.Entity{PartitionKey: "acme", RowKey: "1"}); err != nil {
		t.Fatal(err)
	}
}
