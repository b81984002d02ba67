package transfer

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"trestle/client"
	"trestle/proto/tablepb"
)

// maxTransactionText holds the largest transaction, even if JSON escapes its every character.
const maxTransactionText = 8 * tablepb.MaxWriteBytes

// Step is one operation in the file of a transaction.
type Step struct {
	// Line is where it starts, counting from 1.
	Line      int
	Operation client.Operation
	// Gets says that it only reads its entity, and Returns that it asks for it in any way.
	Gets, Returns bool
}

// ReadTransaction reads a JSON object for each operation, whether they follow one another or are in a list.
// An encoding is needed only for a file that is not UTF-8 and has no byte-order mark.
func ReadTransaction(from io.Reader, encoding string) ([]Step, error) {
	decoder, err := namedDecoder(encoding)
	if err != nil {
		return nil, err
	}
	text, err := decode(from, decoder)
	if err != nil {
		return nil, err
	}
	var steps []Step
	for scanner, size := (jsonScanner{in: bufio.NewReader(text)}), 0; ; {
		err := scanner.scan()
		switch size += len(scanner.text); {
		case errors.Is(err, io.EOF) && len(steps) == 0:
			return nil, errors.New("the file has no operations")
		case errors.Is(err, io.EOF):
			return steps, nil
		case err != nil:
		case scanner.wrapped:
			// What else the outer object says would be lost.
			err = &RowError{scanner.line, "", errors.New("the operations are in a list within an object: give that list alone")}
		case len(steps) == client.MaxTransactionOperations:
			err = &RowError{scanner.line, "", fmt.Errorf("a transaction may have at most %d operations", len(steps))}
		case size > maxTransactionText:
			err = &RowError{scanner.line, "", errors.New("the transaction is larger than the limit of 4 MiB")}
		}
		if err != nil {
			return nil, err
		}
		step, err := readStep(scanner.line, scanner.text)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
}
