package router

import "trestle/proto/clusterpb"

func commandRequest(cmd *clusterpb.Command) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd}}
}

func getRequest(get *clusterpb.GetRequest) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Get{Get: get}}
}

func stateRequest() *clusterpb.CallRequest {
	return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_State{State: &clusterpb.StateRequest{}}}
}

func isDropped(resp *clusterpb.CallResponse) bool {
	return resp.GetRefusal() == clusterpb.Refusal_REFUSAL_TABLE_DROPPED
}
