//! The folder of a table that is known by its name. The catalog is first asked for it when a file is
//! needed, and a table that is made anew has another.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt};
use landfall_base::error::Result;
use landfall_base::input::{Input, Stamp};
use landfall_base::time::Millis;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

use super::credentials::in_store;
use super::table::CatalogTable;
use crate::backend::{Backend, Paths};
use crate::place::Place;
use crate::store::{Objects, Store};

#[derive(Clone)]
pub(super) struct TableFolder(pub Arc<CatalogTable>);

impl TableFolder {
    async fn place(&self) -> Result<Place> {
        Ok(self.0.found().await?.folder)
    }

    async fn place_to_change(&self) -> Result<Place> {
        let found = self.0.found().await?;
        found.registration.check_may_be_written(&self.0.name)?;
        Ok(found.folder)
    }

    async fn store(&self) -> object_store::Result<Store> {
        let place = self.place().await;
        place.and_then(|place| place.store()).map_err(in_store)
    }

    async fn store_to_change(&self) -> object_store::Result<Store> {
        let place = self.place_to_change().await;
        place.and_then(|place| place.store()).map_err(in_store)
    }
}

#[async_trait]
impl Backend for TableFolder {
    fn objects(&self) -> Store {
        Arc::new(self.clone())
    }

    /// The folder's own store has seen to it.
    fn lists_in_order(&self) -> bool {
        true
    }

    async fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        self.place().await?.stamp(key).await
    }

    async fn open(&self, key: &str) -> Result<Input> {
        self.place().await?.open(key).await
    }

    async fn delete_drafts(&self, folder: &str, before: Millis) -> Result<()> {
        let place = self.place_to_change().await?;
        place.folder(folder).delete_drafts(before).await
    }
}

#[async_trait]
impl ObjectStore for TableFolder {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        let store = self.store_to_change().await?;
        store.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        let store = self.store_to_change().await?;
        store.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: Paths) -> Paths {
        let folder = self.clone();
        let deletions = async move { Ok(folder.store_to_change().await?.delete_stream(paths)) };
        deletions.try_flatten_stream().boxed()
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.store().await?.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> Objects {
        let (folder, prefix) = (self.clone(), prefix.cloned());
        let objects = async move { Ok(folder.store().await?.list(prefix.as_ref())) };
        objects.try_flatten_stream().boxed()
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> Objects {
        let (folder, prefix, offset) = (self.clone(), prefix.cloned(), offset.clone());
        let objects = async move {
            let store = folder.store().await?;
            Ok(store.list_with_offset(prefix.as_ref(), &offset))
        };
        objects.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.store().await?.list_with_delimiter(prefix).await
    }

    async fn copy_opts(
        &self,
        from: &Path,
        to: &Path,
        options: CopyOptions,
    ) -> object_store::Result<()> {
        let store = self.store_to_change().await?;
        store.copy_opts(from, to, options).await
    }
}

impl fmt::Debug for TableFolder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for TableFolder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.name.fmt(f)
    }
}
