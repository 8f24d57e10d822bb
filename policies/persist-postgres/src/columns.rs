//! How the contract's values are kept in columns.

use std::time::Duration;

use brimful_core::{JobId, StoreError};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;
use uuid::Uuid;

use crate::failure;

/// A thousand years: as good as never, and well within what a timestamp holds.
const LONGEST: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

pub(crate) fn micros(span: Duration) -> i64 {
    span.min(LONGEST).as_micros() as i64
}

pub(crate) fn uuid(id: JobId) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, StoreError> {
    row.try_get(column).map_err(failure::unreadable)
}

/// The row of a query that gives exactly one.
pub(crate) fn single(rows: &[Row]) -> Result<&Row, StoreError> {
    rows.first().ok_or_else(|| StoreError::broken("PostgreSQL gave no row; see the server's log"))
}

/// The value of a query that gives exactly one.
pub(crate) fn only<'a, T: FromSql<'a>>(rows: &'a [Row]) -> Result<T, StoreError> {
    single(rows)?.try_get(0).map_err(failure::unreadable)
}

pub(crate) fn id(row: &Row, column: &str) -> Result<JobId, StoreError> {
    get(row, column).map(job_id)
}

pub(crate) fn job_id(uuid: Uuid) -> JobId {
    JobId::from_bytes(uuid.into_bytes())
}

pub(crate) fn attempts(row: &Row, column: &str) -> Result<u32, StoreError> {
    Ok(get::<i64>(row, column)?.clamp(0, u32::MAX.into()) as u32)
}

pub(crate) fn lapses(row: &Row) -> Result<u32, StoreError> {
    Ok(get::<i32>(row, "lapses")?.try_into().unwrap_or(0))
}

/// A label or a tenant, which is empty if the job has none.
pub(crate) fn name(name: &Option<String>) -> &[u8] {
    name.as_deref().unwrap_or_default().as_bytes()
}

pub(crate) fn optional_name(row: &Row, column: &str) -> Result<Option<String>, StoreError> {
    Ok(Some(text(get(row, column)?)).filter(|name| !name.is_empty()))
}

/// Reads text for people. Damage to one job must not hide the others.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Reads a payload, which is empty if its bytes are no longer text.
pub(crate) fn payload(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_default()
}
