package rest

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

func (c *call) runBatch(ctx context.Context, req *request) (response, error) {
	parsed, err := batch.Parse(req.header.Get("Content-Type"), req.body)
	if err != nil {
		return response{}, err
	}
	if parsed.Retrieve != nil {
		return c.runRetrieve(ctx, parsed.Retrieve)
	}
	if err := c.checkWritable(ctx); err != nil {
		return response{}, err
	}
	answers, err := c.runChangeSet(ctx, parsed.ChangeSet)
	if failsOuterRequest(err) {
		return response{}, err
	}
	if err != nil {
		// SDKs read the index of the operation at fault from the start of the message.
		cause := errcode.From(err)
		blamed := max(cause.Op, 0)
		answers = []response{asPart(&parsed.ChangeSet[blamed], c.failure(strconv.Itoa(blamed)+":", cause))}
	}
	out := batch.NewWriter()
	out.ChangeSet(answers...)
	// The request counts as the change set that was run. Otherwise a client could have its writes recorded as failures.
	failure := c.seen.Failure
	for range parsed.Surplus {
		out.ChangeSet(c.failure("0:", errcode.New(errcode.InvalidInput, "Only the first change set of a batch is run.")))
	}
	c.seen.Failure = failure
	return out.Finish(), nil
}

// firstTable returns the table whose queue a batch waits in, or "" for one that will be refused.
func (c *call) firstTable(body []byte) string {
	req, err := c.innerRequest(&batch.Request{Method: http.MethodGet, Target: batch.FirstTarget(body)})
	if err != nil {
		return ""
	}
	return strings.Clone(req.Table)
}

// failsOuterRequest picks out the server's own failures, since SDKs retry by the outer status alone.
func failsOuterRequest(err error) bool {
	return errcode.Is(err, errcode.ServerBusy) || errcode.Is(err, errcode.OperationTimedOut) || errcode.Is(err, errcode.InternalError)
}

func (c *call) runChangeSet(ctx context.Context, parts []batch.Request) ([]response, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	writes, ops := make([]write, len(parts)), make([]entity.Op, len(parts))
	for i := range parts {
		var err error
		if writes[i], err = c.decodeChange(&parts[i]); err != nil {
			return nil, errcode.From(err).At(i)
		}
		if first, table := writes[0].Table, writes[i].Table; !strings.EqualFold(first, table) {
			return nil, errcode.New(errcode.CommandsInBatchActOnDifferentPartitions,
				"A batch must keep to one table, but has both %.80q and %.80q.", first, table).At(i)
		}
		ops[i] = writes[i].op
	}
	timestamp, err := c.commit(ctx, writes[0].Table, ops)
	if err != nil {
		return nil, err
	}
	answers := make([]response, len(parts))
	for i := range parts {
		answers[i] = asPart(&parts[i], c.written(&writes[i], timestamp))
	}
	return answers, nil
}

func (c *call) decodeChange(part *batch.Request) (write, error) {
	req, err := c.innerRequest(part)
	if err != nil {
		return write{}, err
	}
	if req.method == http.MethodGet {
		return write{}, errcode.New(errcode.InvalidInput, "A change set holds only writes; a GET must be alone in its batch.")
	}
	return c.decodeWrite(req)
}

func (c *call) runRetrieve(ctx context.Context, part *batch.Request) (response, error) {
	var answer response
	req, err := c.innerRequest(part)
	if err == nil {
		c.seen.Operation, c.seen.Table = req.operation(), req.Table
		answer, err = c.route(ctx, req)
	}
	if failsOuterRequest(err) {
		return response{}, err
	}
	if err != nil {
		answer = c.failure("", errcode.From(err))
	}
	out := batch.NewWriter()
	out.Single(asPart(part, answer))
	return out.Finish(), nil
}

// innerRequest reads a request of a batch, which acts on the outer request's account whatever host it names.
func (c *call) innerRequest(part *batch.Request) (*request, error) {
	path, rawQuery := splitTarget(part.Target)
	query, err := parseQuery(rawQuery)
	if err != nil {
		return nil, err
	}
	if first, rest, found := strings.Cut(strings.TrimPrefix(path, "/"), "/"); found && strings.TrimSuffix(first, secondarySuffix) == c.account {
		path = rest
	}
	req, err := newRequest(part.Method, path, query, part.Header)
	if err != nil {
		return nil, err
	}
	if req.Kind != odata.Entity && req.Kind != odata.Entities || query.Has("comp") {
		return nil, errcode.New(errcode.InvalidInput, "A batch can act only on entities, not on %.200q.", path)
	}
	req.body = part.Body
	return req, checkMD5(req.header, part.Body, part.Untrimmed)
}

func asPart(part *batch.Request, answer response) response {
	answer.Add("Content-ID", part.Header.Get("Content-ID"))
	answer.Add("X-Content-Type-Options", "nosniff")
	answer.Add("Cache-Control", "no-cache")
	answer.Add("DataServiceVersion", "3.0;")
	return answer
}
