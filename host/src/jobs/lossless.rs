//! Finds the values that JSON would change without complaint.
//!
//! `serde_json` writes `null` for a float that is not finite, and writes `Some(x)` as `x`. So
//! `Some(f64::NAN)`, `Some(None)` and `Some(())` all read back as `None`.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Result};

/// Fails if `value` holds one.
pub(super) fn check(value: &impl Serialize) -> Result<()> {
    value.serialize(Checker).map(drop)
}

/// A serialiser that writes nothing, and says what a value would be written as.
struct Checker;

#[derive(PartialEq)]
enum Written {
    Null,
    Other,
}

macro_rules! lossless {
    ($($method:ident($($argument:ty),*);)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<Written> {
            Ok(Written::Other)
        }
    )*};
}

macro_rules! compound {
    ($($kind:ident: $method:ident($($argument:ty),*);)*) => {$(
        type $kind = Self;

        fn $method(self, $(_: $argument),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

impl Serializer for Checker {
    type Ok = Written;
    type Error = Error;

    lossless! {
        serialize_bool(bool); serialize_char(char); serialize_str(&str); serialize_bytes(&[u8]);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_i128(i128); serialize_u128(u128);
        serialize_unit_variant(&'static str, u32, &'static str);
    }

    compound! {
        SerializeSeq: serialize_seq(Option<usize>);
        SerializeTuple: serialize_tuple(usize);
        SerializeTupleStruct: serialize_tuple_struct(&'static str, usize);
        SerializeTupleVariant: serialize_tuple_variant(&'static str, u32, &'static str, usize);
        SerializeMap: serialize_map(Option<usize>);
        SerializeStruct: serialize_struct(&'static str, usize);
        SerializeStructVariant: serialize_struct_variant(&'static str, u32, &'static str, usize);
    }

    fn serialize_f32(self, value: f32) -> Result<Written> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<Written> {
        if value.is_finite() {
            return Ok(Written::Other);
        }
        Err(Error::custom("it holds a float that is not finite, which JSON cannot"))
    }

    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<Written> {
        if value.serialize(self)? == Written::Other {
            return Ok(Written::Other);
        }
        Err(Error::custom("it holds a `Some` that would be written as null, and read as `None`"))
    }

    fn serialize_none(self) -> Result<Written> {
        Ok(Written::Null)
    }

    fn serialize_unit(self) -> Result<Written> {
        Ok(Written::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Written> {
        Ok(Written::Null)
    }

    fn serialize_newtype_struct<T>(self, _: &'static str, value: &T) -> Result<Written>
    where
        T: ?Sized + Serialize,
    {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<Written> {
        value.serialize(self).map(|_| Written::Other)
    }
}

macro_rules! check_each_part {
    ($($kind:ident { $($method:ident($($key:ty)?)),* })*) => {$(
        impl ser::$kind for Checker {
            type Ok = Written;
            type Error = Error;

            $(fn $method<T: ?Sized + Serialize>(&mut self, $(_: $key,)? part: &T) -> Result<()> {
                part.serialize(Checker).map(drop)
            })*

            fn end(self) -> Result<Written> {
                Ok(Written::Other)
            }
        }
    )*};
}

check_each_part! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
