package tablepb

import (
	"cmp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// CanMultiplex reports whether a stream of MultiplexService carries calls of a method, which is given in full.
func CanMultiplex(method string) bool {
	return method == TableService_GetEntity_FullMethodName || method == TableService_Write_FullMethodName || IsTransaction(method)
}

// IsTransaction reports whether a method is one that a stream carries only if its first response says so.
func IsTransaction(method string) bool {
	return method == TableService_Transact_FullMethodName || method == TableService_ReadTransaction_FullMethodName
}

// FailureOf returns the Failure that stands for a call's error.
func FailureOf(err error) *Failure {
	s := status.Convert(err)
	failure := &Failure{GrpcCode: uint32(s.Code()), Message: s.Message()}
	for _, detail := range s.Details() {
		if detail, ok := detail.(*Error); ok {
			failure.Error = detail
		}
	}
	return failure
}

// Err undoes FailureOf. It is never nil.
func (f *Failure) Err() error {
	s := status.New(cmp.Or(codes.Code(f.GrpcCode), codes.Unknown), f.Message)
	if f.Error != nil {
		if detailed, err := s.WithDetails(f.Error); err == nil {
			s = detailed
		}
	}
	return s.Err()
}
