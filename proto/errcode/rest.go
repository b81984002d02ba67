package errcode

// The codes that only the REST front end gives.
const (
	AtomFormatNotSupported      Code = "AtomFormatNotSupported"
	CorsPreflightFailure        Code = "CorsPreflightFailure"
	InvalidHeaderValue          Code = "InvalidHeaderValue"
	InvalidMD5                  Code = "InvalidMd5"
	InvalidQueryParameterValue  Code = "InvalidQueryParameterValue"
	InvalidURI                  Code = "InvalidUri"
	InvalidXMLDocument          Code = "InvalidXmlDocument"
	JSONFormatNotSupported      Code = "JsonFormatNotSupported"
	MD5Mismatch                 Code = "Md5Mismatch"
	MissingRequiredHeader       Code = "MissingRequiredHeader"
	NoAuthenticationInformation Code = "NoAuthenticationInformation"
	NotImplemented              Code = "NotImplemented"
	PropertiesNeedValue         Code = "PropertiesNeedValue"
	RequestBodyTooLarge         Code = "RequestBodyTooLarge"
	UnsupportedHTTPVerb         Code = "UnsupportedHttpVerb"
	XMethodIncorrectCount       Code = "XMethodIncorrectCount"
	XMethodIncorrectValue       Code = "XMethodIncorrectValue"
	XMethodNotUsingPost         Code = "XMethodNotUsingPost"
)
