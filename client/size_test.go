package client_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

func TestSizeIsTheServersToTheByte(t *testing.T) {
	g, table := generator{rand.New(rand.NewPCG(3, 4))}, emptyTable(t)
	for range 8 {
		e := g.entity()
		e.Set("Int", 1)
		for range 50 {
			e.Set(fmt.Sprint("名", len(e.Properties)), g.value())
		}
		for i := range 16 {
			e.Set(fmt.Sprint("Padding", i), make([]byte, 64<<10))
		}
		size, err := e.Size()
		must.OK(t, err)
		fits := 64<<10 - (size - client.MaxEntityBytes)
		e.Set("Padding0", make([]byte, fits))
		must.OK(t, must.ErrorOf(table.InsertOrReplace(t.Context(), e)))
		e.Set("Padding0", make([]byte, fits+1))
		expectFailure(t, must.ErrorOf(table.InsertOrReplace(t.Context(), e)), client.ErrInvalid, fmt.Sprint(client.MaxEntityBytes+1, " bytes"))
	}
	expectFailure(t, must.ErrorOf(entityWith("p", "r", "Odd", 1i).Size()), client.ErrInvalid, "Odd")
}
