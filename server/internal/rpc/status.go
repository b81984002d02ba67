package rpc

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
)

// statusOf returns a failure as a gRPC status with a tablepb.Error among its details.
func statusOf(cause error, requestID string) error {
	failure := errcode.From(cause)
	_, historical := errors.AsType[historicalError](cause)
	detail := &tablepb.Error{Code: string(failure.Code), RequestId: requestID, Historical: historical}
	if failure.Op != errcode.NoOp {
		detail.Operation = proto.Int32(int32(failure.Op))
	}
	// gRPC drops the details of a status whose message is not UTF-8.
	plain := status.New(grpcCode(failure.Code), strings.ToValidUTF8(failure.Message, "\uFFFD"))
	detailed, err := plain.WithDetails(detail)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

func grpcCode(code errcode.Code) codes.Code {
	switch code {
	case errcode.AuthenticationFailed, errcode.InvalidAuthenticationInfo:
		return codes.Unauthenticated
	case errcode.AuthorizationFailure, errcode.AuthorizationPermissionMismatch, errcode.AuthorizationProtocolMismatch,
		errcode.AuthorizationResourceTypeMismatch, errcode.AuthorizationServiceMismatch, errcode.AuthorizationSourceIPMismatch,
		errcode.InsufficientAccountPermissions:
		return codes.PermissionDenied
	case errcode.ResourceNotFound, errcode.TableNotFound, errcode.IndexNotFound:
		return codes.NotFound
	case errcode.TableAlreadyExists, errcode.EntityAlreadyExists, errcode.IndexAlreadyExists:
		return codes.AlreadyExists
	case errcode.TableBeingDeleted:
		return codes.Aborted
	case errcode.UpdateConditionNotSatisfied, errcode.ConditionNotMet, errcode.HistoryNotEnabled, errcode.TableProtected,
		errcode.ConditionFailed, errcode.TypeMismatch, errcode.TokenReused:
		return codes.FailedPrecondition
	case errcode.MomentNotKept, errcode.NumberOverflow:
		return codes.OutOfRange
	case errcode.ServerBusy:
		return codes.Unavailable
	case errcode.OperationTimedOut:
		return codes.DeadlineExceeded
	case errcode.InternalError:
		return codes.Internal
	default:
		// Azure's other codes all name something wrong with the request.
		return codes.InvalidArgument
	}
}
